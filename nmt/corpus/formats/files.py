"""Reads the files of a corpus in turn, each with the reader that its content calls for."""

import json
import re
import zipfile
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from nmt.compression import open_zip
from nmt.console import warn
from nmt.corpus.dropped import EMPTY
from nmt.corpus.formats import delimited, po, records, tmx, xliff, xlsx
from nmt.corpus.formats.aligned import read_aligned
from nmt.corpus.formats.finding import Part, parts_of_zip, suffix
from nmt.corpus.formats.reading import HEAD_BYTES, OtherLanguages, Reading, Texts, head_of, listed
from nmt.errors import UserError
from nmt.text import File, open_raw, reporting_damage

Reader = Callable[[File, Reading], Texts]

_FORMATS = "TSV, CSV, XLSX, JSON, Parquet, TMX, XLIFF or PO"
_BY_ROOT = {"tmx": tmx.read_tmx, "xliff": xliff.read, "martif": tmx.read_tbx, "tbx": tmx.read_tbx}
_BY_SUFFIX = {"po": po.read, "jsonl": records.read_json, "csv": delimited.read_csv}
_PROLOG = re.compile(r"(?s)(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>\[]*(?:\[.*?\]\s*)?>)*+")
_XML = re.compile(r"<(\?xml|!DOCTYPE|tmx\b|xliff\b|martif\b|tbx\b)")
_PO = re.compile(r'(?:\s*+#.*+)*+\s*+(?:msgctxt|msgid)\s+"')
_ZIP = b"PK\x03\x04"
_UNKNOWN_TO_FILETYPE = {  # by the first four bytes
    b"\xd0\xcf\x11\xe0": "old Office",
    b"\xde\x12\x04\x95": "gettext MO",
    b"\xff\xff\xff\xff": "Arrow",
    b"PAR1": "compressed Parquet",
}
_OTHER_TEXTS = {
    r"version https://git-lfs": "a Git LFS pointer; fetch the file itself with: git lfs pull",
    r"\{\\rtf": "an RTF document; save it as plain text",
    r"WEBVTT|\d+\s+\d\d:\d\d:\d\d,\d+ -->": "a subtitle file; align it with its translation",
    r'\[\s*[\[{"\]]|\{\s*"': "one JSON document, but no array of objects; extract that with jq",
}


def read_parts(name: str, parts: list[Part], reading: Reading) -> Texts:
    """`name` is the path of the folder, pattern or zip, for messages."""
    if len(parts) == 1:
        yield from _read(parts[0], reading)
        return
    foreign: dict[str, OtherLanguages] = {}
    for part in parts:
        halves = 0  # all that a file in other languages gives, before its end shows what it is
        try:
            for text in _read(part, reading):
                if all(text):
                    yield text
                else:
                    halves += any(text)
            reading.left_out += Counter({EMPTY: halves})
        except OtherLanguages as error:
            foreign[str(part[0])] = error
    if len(foreign) == len(parts):
        raise next(iter(foreign.values()))
    if foreign and reading.unstated:
        raise UserError(
            f"{name}: it has several languages, and {listed(reading.unstated)} name none; "
            "add a Language header, or choose the files with a pattern"
        )
    if foreign:
        warn(f"{name}: leaving out what does not have {reading.direction}: {listed(foreign)}")


def _read(part: Part, reading: Reading) -> Texts:
    file = part[0]
    reader = reader_of(file) if len(part) == 1 else None
    if reading.columns and reader in (None, po.read, *_BY_ROOT.values()):
        reading.warn_once("columns", f"data.columns has no effect on {file}, which has no columns")
    return reader(file, reading) if reader else read_aligned(*part)


def _read_zip(file: File, reading: Reading) -> Texts:
    with open_raw(file) as raw:
        parts = parts_of_zip(file, zipfile.ZipFile(raw), reading.direction)
        yield from read_parts(str(file), parts, reading)


def reader_of(file: File) -> Reader:
    """Goes by the content. The name counts only where that leaves a doubt."""
    with reporting_damage(file, "zip"), open_raw(file) as raw:
        magic = raw.read(5)
        if magic.startswith(_ZIP):
            names = set(open_zip(file, raw).namelist())
            if "xl/workbook.xml" in names:
                return xlsx.read
            is_document = names & {"[Content_Types].xml", "mimetype"}
            if not is_document and not isinstance(file, zipfile.Path):
                return _read_zip
    if magic == b"PAR1\x15":
        return records.read_parquet
    head = head_of(file)
    if b"\0" in head or head.startswith((b"%PDF-", _ZIP)):  # a sentence may begin as a magic does
        import filetype

        if kind := filetype.guess_extension(head) or _UNKNOWN_TO_FILETYPE.get(head[:4]):
            raise UserError(f"{file}: this is binary ({kind}); unpack or convert it to {_FORMATS}")
    return _text_reader(file, head)


def _text_reader(file: File, head: bytes) -> Reader:
    text, ending = head.decode(json.detect_encoding(head), "replace").lstrip(), suffix(file)
    lines = text.split("\n")
    has_tab = "\t" in lines[0].strip()
    if _XML.match(text) or ending in ("tmx", "xlf", "xliff"):
        return _xml_reader(file, text)
    if _PO.match(text):
        return po.read
    if re.match(r'\[\s*\{\s*"', text) and not has_tab:
        return records.read_json
    with suppress(ValueError, RecursionError):
        is_cut = len(head) == HEAD_BYTES and len(lines) == 1
        if text.startswith("{") and (is_cut or isinstance(json.loads(lines[0]), dict)):
            return records.read_json
    if not has_tab and ending != "csv":
        if re.match(r"(?i)<(!--|html\b)|<[\w:]+( [^<>]*)?>\s*<", text):
            return _xml_reader(file, text)
        for pattern, kind in _OTHER_TEXTS.items():
            if re.match(pattern, text) and not (ending == "jsonl" and text[0] == "{"):
                raise UserError(f"{file}: this is {kind}")
    if ending in _BY_SUFFIX:
        return _BY_SUFFIX[ending]
    if not has_tab and delimited.has_csv_header(lines):
        return delimited.read_csv
    if "\t" in text or "\0" in text or "\r" in lines[0].strip() or not text:
        return delimited.read_tsv  # which also names faults of the encoding and the line ends
    raise UserError(
        f"{file}: this is plain text, with no tab between a sentence and its translation. Give "
        f"a file for each side, as train_features_file and train_labels_file, or else {_FORMATS}"
    )


def _xml_reader(file: File, text: str) -> Reader:
    root = re.match(r"<(?:\w+:)?([\w.-]+)", _PROLOG.sub("", text, 1))
    if not root:  # it lies further on, or the file is broken; the parser will tell
        return xliff.read if suffix(file).endswith(("xlf", "xliff")) else tmx.read_tmx
    if root[1] not in _BY_ROOT:
        raise UserError(f"{file}: this is XML or HTML whose root is <{root[1]}>; give {_FORMATS}")
    return _BY_ROOT[root[1]]
