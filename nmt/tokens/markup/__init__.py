"""`data.placeholders` and `data.glossary`: what a model is shown in place of a line's own text.

Both rewrite text before it is cut into tokens, with markers that are single characters. So they
work alike with every tokenizer, search and export.
"""
