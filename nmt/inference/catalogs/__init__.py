"""Fills the untranslated entries of a PO or XLIFF file, and changes nothing else in it."""

import os

from nmt.corpus.formats import detection
from nmt.corpus.formats.finding import suffix
from nmt.corpus.formats.po import read as read_po
from nmt.corpus.formats.xliff import read as read_xliff
from nmt.errors import UserError
from nmt.inference.catalogs.document import Document
from nmt.inference.catalogs.po import PoDocument
from nmt.inference.catalogs.xliff import XliffDocument
from nmt.text import STDIN

__all__ = ["Document", "open_document"]


def open_document(path: str) -> Document | None:
    """Returns None for plain text."""
    if path == STDIN or not os.path.isfile(path):
        return None
    if suffix(path) in ("po", "pot"):
        return PoDocument(path)
    try:
        reader = detection.reader_of(path)
    except UserError:
        if suffix(path).endswith(("xlf", "xliff")):
            raise
        return None
    if reader is read_po:
        return PoDocument(path)
    return XliffDocument(path) if reader is read_xliff else None
