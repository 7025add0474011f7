"""Tells a file's format by its content. The name counts only where that leaves a doubt."""

import json
import re
from contextlib import suppress

from nmt.compression import ZIP_MAGIC, File, blaming, open_stored, open_zip, refuse_binary
from nmt.corpus.formats import csv, jsonl, parquet, po, tbx, tmx, tsv, xliff, xlsx
from nmt.corpus.formats.finding import suffix
from nmt.corpus.formats.reading import HEAD_BYTES, Reader, head_of
from nmt.errors import UserError

_FORMATS = "TSV, CSV, XLSX, JSON Lines, Parquet, TMX, XLIFF or PO"
_BY_ROOT: dict[str, Reader] = {"tmx": tmx.read, "xliff": xliff.read}
_BY_ROOT |= dict.fromkeys(("martif", "tbx"), tbx.read)
_BY_SUFFIX: dict[str, Reader] = {"po": po.read, "jsonl": jsonl.read, "csv": csv.read}
_PROLOG = re.compile(r"(?s)(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>\[]*(?:\[.*?\]\s*)?>)*+")
_PO = re.compile(r'(?:\s*+#.*+)*+\s*+(?:msgctxt|msgid)\s+"')
_CONVERT = f"convert it to {_FORMATS}"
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
    """Whether it is a zip of files, not a document in the form of a zip."""
    names = _zipped_names(file)
    return names is not None and not {"[Content_Types].xml", "mimetype"} & set(names)


def reader_of(file: File) -> Reader:
    if "xl/workbook.xml" in (_zipped_names(file) or ()):
        return xlsx.read
    head = head_of(file)
    if _stored_head(file).startswith(b"PAR1\x15"):
        return parquet.read
    refuse_binary(file, head)
    text = head.decode(json.detect_encoding(head), "replace").lstrip()
    lines = text.split("\n")
    has_tab = "\t" in lines[0].strip()
    if re.match(r"<(\?xml|!DOCTYPE|tmx\b|xliff\b|martif\b|tbx\b)", text) or suffix(file) in (
        "tmx",
        "xlf",
        "xliff",
    ):
        return _xml_reader(file, text)
    if _PO.match(text):
        return po.read
    if (
        _is_json_record(lines[0])
        or text.startswith("{")
        and len(head) == HEAD_BYTES
        and not lines[1:]
    ):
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


def _stored_head(file: File) -> bytes:
    with blaming(file, "zip"), open_stored(file) as stored:
        return stored.read(8)


def _zipped_names(file: File) -> list[str] | None:
    if not _stored_head(file).startswith(ZIP_MAGIC):
        return None
    with open_stored(file) as stored:
        return open_zip(file, stored).namelist()


def _is_json_record(line: str) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(line), dict)
    return False


def _xml_reader(file: File, text: str) -> Reader:
    root = re.match(r"<(?:\w+:)?([\w.-]+)", _PROLOG.sub("", text, 1))
    if not root:  # it lies further on, or the file is broken; the parser will tell
        return xliff.read if suffix(file).endswith(("xlf", "xliff")) else tmx.read
    if root[1] in _BY_ROOT:
        return _BY_ROOT[root[1]]
    if root[1].lower() in ("html", "head"):
        raise UserError(f"{file}: this is a web page (HTML); download the corpus itself")
    raise UserError(f"{file}: this is XML whose root is <{root[1]}>, not TMX or XLIFF; {_CONVERT}")
