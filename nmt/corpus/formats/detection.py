"""Tells a file's format by its content. The name counts only where that leaves a doubt."""

import json
import re
from contextlib import suppress

from nmt.corpus.formats import csv, jsonl, parquet, po, tbx, tmx, tsv, xliff, xlsx
from nmt.corpus.formats.binary import ZIP_MAGIC, open_zip, refuse_binary
from nmt.corpus.formats.finding import suffix
from nmt.corpus.formats.reading import HEAD_BYTES, Reader, head_of
from nmt.errors import UserError
from nmt.text import File, open_raw, reporting_damage

_FORMATS = "TSV, CSV, XLSX, JSON Lines, Parquet, TMX, XLIFF or PO"
_BY_ROOT = {"tmx": tmx.read, "xliff": xliff.read, "martif": tbx.read, "tbx": tbx.read}
_BY_SUFFIX: dict[str, Reader] = {"po": po.read, "jsonl": jsonl.read, "csv": csv.read}
_PROLOG = re.compile(r"(?s)(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>\[]*(?:\[.*?\]\s*)?>)*+")
_XML = re.compile(r"<(\?xml|!DOCTYPE|tmx\b|xliff\b|martif\b|tbx\b)")
_PO = re.compile(r'(?:\s*+#.*+)*+\s*+(?:msgctxt|msgid)\s+"')
# Kinds of text that are refused: how each begins, its name, and the remedy.
_OTHER_TEXTS = (
    (r"version https://git-lfs", "a Git LFS pointer", "fetch the file itself with: git lfs pull"),
    (r"\{\\rtf", "an RTF document", "save it as plain text"),
    (r"WEBVTT|\d+\s+\d\d:\d\d:\d\d,\d+ -->", "a subtitle file", "align it with its translation"),
    (
        r'\[\s*[\[{"\]]|\{\s*"',
        "one JSON document, not JSON Lines",
        "put an object on each line, as in: jq -c '.[]'",
    ),
)


def is_archive(file: File) -> bool:
    """True for a zip of files, and false for a document in the form of a zip."""
    names = _zipped_names(file)
    return names is not None and not {"[Content_Types].xml", "mimetype"} & set(names)


def reader_of(file: File) -> Reader:
    if "xl/workbook.xml" in (_zipped_names(file) or ()):
        return xlsx.read
    head = head_of(file)
    if _raw_head(file).startswith(b"PAR1\x15"):
        return parquet.read
    refuse_binary(file, head)
    text = head.decode(json.detect_encoding(head), "replace").lstrip()
    lines = text.split("\n")
    has_tab = "\t" in lines[0].strip()
    if _XML.match(text) or suffix(file) in ("tmx", "xlf", "xliff"):
        return _xml_reader(file, text)
    if _PO.match(text):
        return po.read
    is_one_cut_line = len(head) == HEAD_BYTES and len(lines) == 1
    if _is_json_record(lines[0]) or (is_one_cut_line and text.startswith("{")):
        return jsonl.read
    if not has_tab and suffix(file) != "csv":
        if re.match(r"(?i)<(!--|html\b)|<[\w:]+( [^<>]*)?>\s*<", text):
            return _xml_reader(file, text)
        for pattern, kind, remedy in _OTHER_TEXTS:
            if re.match(pattern, text) and not (suffix(file) == "jsonl" and text[0] == "{"):
                raise UserError(f"{file}: this is {kind}; {remedy}")
    if suffix(file) in _BY_SUFFIX:
        return _BY_SUFFIX[suffix(file)]
    if not has_tab and csv.has_header(lines):
        return csv.read
    if "\t" in text or "\0" in text or "\r" in lines[0].strip() or not text:
        return tsv.read  # which also names faults of the encoding and the line ends
    raise UserError(
        f"{file}: this is plain text, with no tab between a sentence and its translation. Give "
        f"a file for each side, as train_features_file and train_labels_file, or else {_FORMATS}"
    )


def _raw_head(file: File) -> bytes:
    with reporting_damage(file, "zip"), open_raw(file) as raw:
        return raw.read(8)


def _zipped_names(file: File) -> list[str] | None:
    if not _raw_head(file).startswith(ZIP_MAGIC):
        return None
    with open_raw(file) as raw:
        return open_zip(file, raw).namelist()


def _is_json_record(line: str) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(line), dict)
    return False


def _xml_reader(file: File, text: str) -> Reader:
    root = re.match(r"<(?:\w+:)?([\w.-]+)", _PROLOG.sub("", text, 1))
    if not root:  # it lies further on, or the file is broken; the parser will tell
        return xliff.read if suffix(file).endswith(("xlf", "xliff")) else tmx.read
    name = root[1]
    if name in _BY_ROOT:
        return _BY_ROOT[name]
    if name.lower() in ("html", "head"):
        raise UserError(f"{file}: this is a web page (HTML); download the corpus itself")
    raise UserError(
        f"{file}: this is XML whose root is <{name}>, not TMX or XLIFF; convert it to {_FORMATS}"
    )
