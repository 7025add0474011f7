"""Reads the files of a corpus one after another, and sees that they agree on their languages."""

from collections.abc import Iterator
from itertools import combinations

from nmt.console import warn
from nmt.corpus.dropped import EMPTY
from nmt.corpus.formats import po, tbx, tmx, xliff
from nmt.corpus.formats.aligned import read_aligned
from nmt.corpus.formats.binary import open_zip
from nmt.corpus.formats.detection import is_archive, reader_of
from nmt.corpus.formats.finding import Part, listed, parts_of_zip
from nmt.corpus.formats.reading import OtherLanguages, Reading, Texts
from nmt.corpus.languages import distance
from nmt.errors import UserError
from nmt.text import open_raw


def read_parts(name: str, parts: list[Part], reading: Reading, is_zipped: bool = False) -> Texts:
    """`name` is the corpus's path, for messages."""
    if len(parts) == 1:
        yield from _read(parts[0], reading, is_zipped)
    else:
        yield from _read_several(name, parts, reading, is_zipped)
    _refuse_mixed_languages(reading)
    if reading.columns and not reading.has_met_columns and not is_zipped:
        warn(f"data.columns has no effect on {name}, which has no columns")


def _read(part: Part, reading: Reading, is_zipped: bool) -> Texts:
    file = part[0]
    if len(part) == 2:
        yield from read_aligned(*part)
    elif is_zipped or not is_archive(file):
        reader = reader_of(file)
        reading.has_met_columns |= reader not in (po.read, tbx.read, tmx.read, xliff.read)
        yield from reader(file, reading)
    else:
        with open_raw(file) as raw:
            members = parts_of_zip(file, open_zip(file, raw), reading.direction)
            yield from read_parts(str(file), members, reading, is_zipped=True)


def _read_several(name: str, parts: list[Part], reading: Reading, is_zipped: bool) -> Texts:
    foreign: dict[str, OtherLanguages] = {}
    for part in parts:
        try:
            yield from _whole_pairs(_read(part, reading, is_zipped), reading)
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
        warn(f"{name}: leaving out what does not have {reading.direction}: {listed(list(foreign))}")


def _whole_pairs(texts: Texts, reading: Reading) -> Iterator[tuple[str, str]]:
    """Leaves out pairs with an empty side, which are all that a file in other languages gives.

    They are counted at the end, since only then is such a file known and skipped.
    """
    halves = 0
    for text in texts:
        if all(text):
            yield text
        else:
            halves += any(text)
    if halves:
        reading.left_out[EMPTY] += halves


def _refuse_mixed_languages(reading: Reading) -> None:
    for (one, here), (other, there) in combinations(reading.stated.items(), 2):
        for wanted, first, second in zip(reading.direction, one, other, strict=True):
            if not wanted and distance(first, second) is None:
                raise UserError(
                    f"{here} has {' to '.join(one)}, but {there} has {' to '.join(other)}; "
                    "choose with data.source_language and data.target_language"
                )
