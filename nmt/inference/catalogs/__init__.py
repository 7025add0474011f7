"""Fills the untranslated entries of a PO or XLIFF file, and changes nothing else in it."""

import os

from nmt.corpus.formats import po, xliff
from nmt.corpus.formats.files import reader_of
from nmt.corpus.formats.finding import suffix
from nmt.errors import UserError
from nmt.inference.catalogs.po_document import PoDocument
from nmt.inference.catalogs.xliff_document import XliffDocument
from nmt.inference.documents import FORMATS, ProseDocument
from nmt.text import STDIN

Document = PoDocument | XliffDocument | ProseDocument


def open_document(path: str) -> Document | None:
    """Returns None for plain text."""
    if path == STDIN or not os.path.isfile(path):
        return None
    if suffix(path) in FORMATS:
        return ProseDocument(path)
    try:
        reader = po.read if suffix(path) in ("po", "pot") else reader_of(path)
    except UserError:
        if suffix(path).endswith(("xlf", "xliff")):
            raise
        return None
    if reader is po.read:
        return PoDocument(path)
    return XliffDocument(path) if reader is xliff.read else None
