"""Files that are not text: opens a zip within limits, and names the kinds that we cannot read."""

import os
import zipfile
from typing import IO

from nmt.compression import refuse_expansion
from nmt.errors import UserError
from nmt.text import File, reporting_damage

ZIP_MAGIC = b"PK\x03\x04"
_REMEDIES = {
    **dict.fromkeys(["xls", "ods", "office"], "save it as XLSX or as CSV UTF-8"),
    **dict.fromkeys(["zip", "tar", "7z", "rar", "gz", "bz2", "xz", "zst"], "unpack it"),
    "xlsx": "give it as data.train_file or eval_file, not compressed again",
    "parquet": "give it as data.train_file or eval_file, not compressed again",
    "mo": "turn it into a PO file with msgunfmt",
    "arrow": "save the data set with to_parquet or to_json",
}
_NAMES = {
    "xls": "an Excel 97-2003 workbook (XLS)",
    "doc": "a Word document (DOC)",
    "docx": "a Word document (DOCX)",
    "ods": "an OpenDocument spreadsheet (ODS)",
    "office": "an Office file of before 2007 (XLS, DOC), or one with a password",
    "mo": "a compiled gettext catalog (MO)",
    "zip": "a zip file",
}
_UNKNOWN_TO_FILETYPE = {
    b"\xd0\xcf\x11\xe0": "office",
    b"\xde\x12\x04\x95": "mo",
    b"\x95\x04\x12\xde": "mo",
    b"PAR1": "parquet",
    b"ARROW1": "arrow",
    b"\xff\xff\xff\xff": "arrow",
}


def open_zip(file: File, raw: IO[bytes]) -> zipfile.ZipFile:
    """The sizes that a zip states can be trusted, as `zipfile` reads no further."""
    with reporting_damage(file, "zip"):
        archive = zipfile.ZipFile(raw)
        members = archive.infolist()
        refuse_expansion(file, raw.seek(0, os.SEEK_END), sum(m.file_size for m in members))
    for member in members:
        refuse_expansion(file, member.compress_size, member.file_size)
        if member.flag_bits & 1:
            raise UserError(f"{file}: the zip file has a password; unpack it")
    return archive


def refuse_binary(file: File, head: bytes) -> None:
    """Raises an error if the first bytes are those of a known kind of file that is not text."""
    if b"\0" not in head and not head.startswith((b"%PDF-", ZIP_MAGIC)):
        return  # a sentence may begin with the letters of a magic number
    import filetype

    others = (kind for magic, kind in _UNKNOWN_TO_FILETYPE.items() if head.startswith(magic))
    kind = filetype.guess_extension(head) or next(others, None)
    if kind:
        article = "an" if kind[0] in "aeiox" else "a"
        name = _NAMES.get(kind, f"{article} {kind.upper()} file")
        remedy = _REMEDIES.get(kind, "export its sentences")
        raise UserError(f"{file}: this is {name}, not text; {remedy}")
