"""Translates a PO or XLIFF file into one of its kind. Only what is untranslated changes."""

import os
from collections.abc import Callable

from nmt.compression import STDIN
from nmt.corpus.formats import detection
from nmt.corpus.formats.finding import suffix
from nmt.corpus.formats.po import read as read_po
from nmt.corpus.formats.xliff import read as read_xliff
from nmt.errors import UserError
from nmt.inference.catalogs.document import Document
from nmt.inference.catalogs.po import Catalog
from nmt.inference.catalogs.xliff import Job

__all__ = ["Document", "open_document"]

_KINDS: dict[object, Callable[[str], Document]] = {read_po: Catalog, read_xliff: Job}


def open_document(path: str) -> Document | None:
    """None for plain text."""
    if path == STDIN or not os.path.isfile(path):
        return None
    if suffix(path) in ("po", "pot"):
        return Catalog(path)
    try:
        kind = _KINDS.get(detection.reader_of(path))
    except UserError:
        if suffix(path).endswith(("xlf", "xliff")):
            raise
        return None
    return kind(path) if kind else None
