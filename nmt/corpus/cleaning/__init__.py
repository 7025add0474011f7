"""`data.clean`: finds a corpus's bad pairs by what its other pairs are like."""

from nmt.corpus.cleaning.cleaned_text import CleanedText, cleaned, uncleaned
from nmt.corpus.cleaning.report import rates, write_lists

__all__ = ["CleanedText", "cleaned", "rates", "uncleaned", "write_lists"]
