"""How the readers' time and memory grow with a file."""

import csv
import json
import random
import sys
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from xml.sax.saxutils import escape

from nmt.text import read_lines
from tools.benchmarks.bench import Bench
from tools.benchmarks.measure import header, measure, megabytes, row

Pairs = Sequence[tuple[str, str]]

_READ = """
import sys, time
from nmt.config.corpora import TextFiles
from nmt.config.data import DataConfig
from nmt.corpus.pairs import ParallelText
config, started = DataConfig(source_language="en", target_language="de"), time.process_time()
count = sum(1 for _ in ParallelText(TextFiles((sys.argv[1],)), config))
peak = open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
print(count, time.process_time() - started, peak)
"""
_COUNTS = 20_000, 200_000


def reading(bench: Bench) -> None:
    """processor time and memory to read 20,000 and 200,000 pairs in each format"""
    sides = [list(read_lines(bench.data / f"train.{side}.gz")) for side in ("en", "de")]
    known, chance = list(zip(*sides, strict=True)), random.Random(0)
    drawn = enumerate(chance.choices(known, k=max(_COUNTS)))
    pairs = [(f"{s.expandtabs(1)} {n}", f"{t.expandtabs(1)} {n}") for n, (s, t) in drawn]
    header("Format", *(f"{what}, {n:,}" for what in ("Seconds", "Peak MB") for n in _COUNTS))
    for ending, write in _WRITERS.items():
        seconds, peaks = [], []
        for count in _COUNTS:
            path = bench.folder / f"pairs.{ending}"
            write(path, pairs[:count])
            process = measure([sys.executable, "-c", _READ, path], bench.folder)
            found, time, kilobytes = process.lines[-1][1].split()
            if int(found) != count:
                raise SystemExit(f"{path} gave {found} of its {count} pairs")
            seconds.append(f"{float(time):.2f}")
            peaks.append(megabytes(int(kilobytes) * 1024))
        row(ending, *seconds, *peaks)


def _text(
    start: str, unit: str, end: str = "", quote: Callable[[str], str] = str
) -> Callable[[Path, Pairs], object]:
    def write(path: Path, pairs: Pairs) -> None:
        units = (unit % (quote(source), quote(target)) for source, target in pairs)
        path.write_text(start + "\n".join(units) + end, encoding="utf-8")

    return write


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _csv(path: Path, pairs: Pairs) -> None:
    with open(path, "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("en", "de"), *pairs])


def _xlsx(path: Path, pairs: Pairs) -> None:
    import xlsxwriter  # it shares strings, as Excel does

    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for index, cells in enumerate([("en", "de"), *pairs]):
            sheet.write_row(index, 0, cells)


def _parquet(path: Path, pairs: Pairs) -> None:
    import pyarrow.parquet

    records = [{"translation": {"de": target, "en": source}} for source, target in pairs]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path)


def _opus(path: Path, pairs: Pairs) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for side, language in enumerate(("en", "de")):
            archive.writestr(f"Pairs.de-en.{language}", "\n".join(pair[side] for pair in pairs))


_TMX_UNIT = '<tu><tuv xml:lang="en"><seg>%s</seg></tuv><tuv xml:lang="de"><seg>%s</seg></tuv></tu>'
_XLIFF_UNIT = "<unit><segment><source>%s</source><target>%s</target></segment></unit>"
_WRITERS: dict[str, Callable[[Path, Pairs], object]] = {
    "tsv": _text("en\tde\n", "%s\t%s"),
    "csv": _csv,
    "jsonl": _text("", '{"translation": {"en": %s, "de": %s}}', quote=_quoted),
    "parquet": _parquet,
    "zip": _opus,
    "tmx": _text("<tmx><body>", _TMX_UNIT, "</body></tmx>", escape),
    "xliff": _text('<xliff srcLang="en" trgLang="de">', _XLIFF_UNIT, "</xliff>", escape),
    "po": _text("", "msgid %s\nmsgstr %s\n", quote=_quoted),
    "xlsx": _xlsx,
}
