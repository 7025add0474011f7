"""Translating and scoring text. Start at `pipeline.py`; `opening.py` makes one for any model."""
