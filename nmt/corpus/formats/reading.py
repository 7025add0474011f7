"""What every reader is given, and what they all do alike."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import combinations, islice

from nmt.console import warn
from nmt.corpus.languages import Direction, Orientation, distance
from nmt.errors import UserError
from nmt.text import MAX_LINE_CHARACTERS, File, read_byte_blocks

Texts = Iterator[tuple[str, str]]

MAX_UNIT_SIZE = 4 * MAX_LINE_CHARACTERS  # characters, with its markup and all its languages
HEAD_BYTES = 2**16
_UNFIT = re.compile(r"[\0\t\r\n\ud800-\udfff]")


class OtherLanguages(UserError):
    """A sound file in other languages. Among several files, it is only left out."""


@dataclass
class Reading:
    """One pass over a corpus: what is asked for, and what was met on the way."""

    direction: Direction
    columns: tuple[int | str, ...] = ()
    keeps_codes: bool = False  # TMX's and XLIFF's inline ones, as placeholders
    left_out: Counter[str] = field(default_factory=Counter)  # entries, by reason
    unstated: list[str] = field(default_factory=list)  # catalogs that name no language
    # Each pair of languages that a file stated, with the first place that did.
    _stated: dict[tuple[str, str], object] = field(default_factory=dict)
    _warned_of: set[object] = field(default_factory=set)

    def warn_once(self, subject: object, message: str) -> None:
        """A thousand files that are alike get one warning."""
        if subject not in self._warned_of:
            self._warned_of.add(subject)
            warn(message)

    def orient(self, place: object, first: str | None, second: str | None) -> Orientation | None:
        """Returns how a pair in these languages fits, or None if it is to be left out."""
        orientation = self.direction.orientation(first, second)
        if orientation and first and second:
            self._stated.setdefault(orientation.apply(first, second), place)
        return orientation

    def other_languages(self, place: object, found: str) -> OtherLanguages:
        return OtherLanguages(
            f"{place}: it has {found}, not {self.direction}; "
            "check data.source_language and data.target_language"
        )

    def refuse_mixed_languages(self) -> None:
        for (one, here), (other, there) in combinations(self._stated.items(), 2):
            for wanted, first, second in zip(self.direction, one, other, strict=True):
                if not wanted and distance(first, second) is None:
                    raise UserError(
                        f"{here} has {' to '.join(one)}, but {there} has {' to '.join(other)}; "
                        "choose with data.source_language and data.target_language"
                    )


def sentence(text: str, place: object, line: int) -> str:
    """Returns the text on one line, without surrounding white space."""
    if len(text) > MAX_LINE_CHARACTERS:
        raise UserError(f"{place}:{line}: over {MAX_LINE_CHARACTERS:,} characters; split the text")
    if not _UNFIT.search(text):
        return text.strip()
    if found := re.search(r"[\0\ud800-\udfff]", text):
        raise UserError(f"{place}:{line}: U+{ord(found[0]):04X} is not a character; remove it")
    return " ".join(filter(None, map(str.strip, re.split(r"[\t\r\n]", text))))


def head_of(file: File) -> bytes:
    return next(read_byte_blocks(file, HEAD_BYTES), b"")


def declared_encoding(file: File, pattern: bytes) -> str | None:
    """Returns the legacy encoding that a file names for itself. Unicode's go by their BOM."""
    found = re.search(pattern, head_of(file))
    if not found or re.match(rb"(?i)utf|ucs|unicode|(us-)?ascii|charset", found[1]):
        return None
    name = found[1].decode()
    try:
        "".encode(name)  # also fails for a codec that is not one of text
    except LookupError:
        raise UserError(f"{file}: its encoding, {name}, is unknown; save it as UTF-8") from None
    return name


def listed(names: Collection[str], most: int = 6) -> str:
    shown = ", ".join(islice(names, most))
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown
