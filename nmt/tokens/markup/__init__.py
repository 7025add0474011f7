"""`data.placeholders` and `data.glossary`: rewrites text for the model, and restores its output.

Placeholders and terms are marked by single characters before tokenising, and the output is mended
as text. So no tokenizer, search or export has to know of them, and the guarantee that every
placeholder survives does not rest on the model.
"""
