"""`data.clean`: finds a corpus's bad pairs, by rules that learn from the corpus itself.

`scan` draws a `sample`, fits a `detector` to it, and caches the `faults` of every pair. The rules
are in `junk`, `untranslated`, `numbers`, `languages`, `misaligned` and `lengths`. `cleaned_text`
drops pairs by the cached faults, and `report` tells the user.
"""

from nmt.corpus.cleaning.cleaned_text import CleanedText, cleaned, uncleaned
from nmt.corpus.cleaning.report import rates, write_lists

__all__ = ["CleanedText", "cleaned", "rates", "uncleaned", "write_lists"]
