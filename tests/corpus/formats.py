"""Writes pairs in each format, and reads them as a run does."""

import csv
import io
import json
import zipfile
from pathlib import Path
from xml.sax.saxutils import escape

import openpyxl
import polib
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nmt.config.corpora import TextFiles
from nmt.config.data import DataConfig
from nmt.corpus.pairs import ParallelText

CASES = Path(__file__).parent / "corpora"
PAIRS = [tuple(line.split("\t")) for line in (CASES / "expected.tsv").read_text().splitlines()]
EN_DE = {"source_language": "en", "target_language": "de"}
DE_EN = {"source_language": "de", "target_language": "en"}


def slow(*values):
    """The cases of a matrix that the default run leaves out."""
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


def text_of(path, **keys):
    return ParallelText(TextFiles((str(path),)), DataConfig(**keys))


def read(path, **keys):
    return [pair[:2] for pair in text_of(path, **keys)]


def turned(pairs):
    return [pair[::-1] for pair in pairs]


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def delimited(rows, delimiter=",", **options):
    csv.writer(file := io.StringIO(), delimiter=delimiter, **options).writerows(rows)
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def parquet(records, **options):
    pq.write_table(pa.Table.from_pylist(list(records)), file := io.BytesIO(), **options)
    return file.getvalue()


def catalog(pairs, language="de"):
    po = polib.POFile(wrapwidth=30)
    po.metadata = {"Language": language} if language else {}
    po.extend(polib.POEntry(msgid=source, msgstr=target) for source, target in pairs)
    return str(po)


def memory(pairs, languages=("en", "de")):
    units = (
        "".join(
            f'<tuv xml:lang="{code}"><seg>{escape(text)}</seg></tuv>'
            for code, text in zip(languages, pair, strict=True)
        )
        for pair in pairs
    )
    return "<tmx><body>\n" + "".join(f"<tu>{unit}</tu>\n" for unit in units) + "</body></tmx>"


def _sides(pairs):
    return (f"<source>{escape(s)}</source><target>{escape(t)}</target>" for s, t in pairs)


def xliff_1(pairs=(), target="de", body=""):
    body += "".join(f"<trans-unit>{sides}</trans-unit>\n" for sides in _sides(pairs))
    file = f'<file source-language="en" target-language="{target}"><body>{body}</body></file>'
    return f'<xliff version="1.2">{file}</xliff>'


def xliff_2(pairs=(), body=""):
    body += "".join(f"<unit><segment>{sides}</segment></unit>\n" for sides in _sides(pairs))
    return f'<xliff version="2.0" srcLang="en" trgLang="de"><file>{body}</file></xliff>'


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def opus(pairs):
    sources, targets = ("".join(f"{line}\n" for line in side) for side in zip(*pairs, strict=True))
    paperwork = {
        "README": "Corpus Name: Books",
        "LICENSE": "free",
        "Books.de-en.xml": "<cesAlign/>",
    }
    return paperwork | {
        "Books.de-en.de": targets,
        "Books.de-en.en": sources,
        "Books.de-en.ids": "1",
    }


def _records(pairs):
    return ({"id": n, "translation": {"de": t, "en": s}} for n, (s, t) in enumerate(pairs))


WRITERS = {
    "tsv": lambda pairs: delimited([("en", "de"), *pairs], "\t"),
    "csv": lambda pairs: delimited([("en", "de"), *pairs]),
    "jsonl": lambda pairs: json_lines(_records(pairs)),
    "po": catalog,
    "tmx": memory,
    "xlf": xliff_1,
    "xliff": xliff_2,
    "xlsx": lambda pairs: workbook(Sheet=[("en", "de"), *pairs]),
    "parquet": lambda pairs: parquet(_records(pairs)),
    "zip": lambda pairs: zipped(opus(pairs)),
}
