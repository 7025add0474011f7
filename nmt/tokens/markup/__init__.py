"""`data.placeholders` and `data.glossary`: rewrites text for the model, and restores its output.

Markers are single characters, and the output is mended as text. So no tokenizer, search or export
has to know of them, and the guarantee that placeholders survive does not rest on the model.
"""
