"""The sentence pairs of a corpus, whatever its files."""

import math
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat, zip_longest
from typing import NamedTuple

from nmt.config.corpora import CorpusConfig, TextFiles
from nmt.config.data import DataConfig
from nmt.corpus.formats.aligned import read_aligned
from nmt.corpus.formats.files import read_parts
from nmt.corpus.formats.finding import Part, find_parts, suffix
from nmt.corpus.formats.reading import Reading
from nmt.corpus.languages import Direction
from nmt.errors import UserError
from nmt.files import sha256
from nmt.text import read_lines, unreadable

# Raise it when a file is read in a new way, which renews the cache. A stored run notices if that
# changes its number of pairs; for any other change, it needs a notice from a migration.
_READERS_VERSION = 3


class Pair(NamedTuple):
    source: str
    target: str
    weight: float = 1.0


@dataclass(frozen=True)
class ParallelText:
    """Iterating reads the files anew. Sentences come without surrounding white space."""

    files: TextFiles
    config: DataConfig  # the `data` section, with this corpus's own languages and columns
    name: str = ""  # the key in `config.all_corpora`; empty unless it is trained on

    @property
    def corpus(self) -> CorpusConfig:
        """A training corpus's own keys, such as `weight` and `alignments`."""
        return self.config.all_corpora[self.name]

    @property
    def label(self) -> str:
        """The name in metrics, where the two directions of a corpus must differ."""
        return self.name

    @property
    def direction(self) -> Direction:
        return Direction(self.config.source_language, self.config.target_language)

    def __str__(self) -> str:
        if self.name in self.config.corpora:  # the user named it
            return self.label
        return " + ".join(self.files.paths)

    def __iter__(self) -> Iterator[Pair]:
        texts = _without_blank_end(self._texts())
        if self.files.weights:
            return _weighted(texts, self.files.weights)
        return (Pair(*text) for text in texts)

    @cached_property
    def left_out(self) -> Counter[str]:
        """The units that make no pair, by reason. It is filled once all pairs have been read."""
        return Counter()

    @property
    def identity(self) -> list[object]:
        """All that the pairs depend on, for the keys of the cache."""
        return [self.fingerprint, _READERS_VERSION]

    @cached_property
    def fingerprint(self) -> list[object]:
        """The files' contents and their keys. Checkpoints store a digest, so its form is fixed."""
        paths = [*(str(path) for part in self._parts for path in part), self.files.weights]
        digests = [file_digest(path) for path in paths if path]
        count = len(self.files.paths)
        found: list[object] = [digests, count, self.config.columns, *self.direction]
        if count == 2:
            return found
        # A headerless CSV file is known only by its name.
        named = [(len(part), suffix(part[0]) == "csv") for part in self._parts]
        found += [named, 2]
        return found if self.config.placeholder_patterns is None else [*found, "codes"]

    def outcomes(self) -> Iterator[tuple[Pair, Pair | None]]:
        """Yields each pair of the files with what iterating gives for it: None if it is dropped."""
        return ((pair, pair) for pair in self)

    @cached_property
    def _parts(self) -> list[Part]:
        paths = self.files.paths
        return [paths] if len(paths) == 2 else find_parts(paths[0], self.direction)

    def _texts(self) -> Iterator[tuple[str, str]]:
        if len(self.files.paths) == 2:
            yield from read_aligned(*self.files.paths)
            return
        keeps_codes = self.config.placeholder_patterns is not None
        reading = Reading(self.direction, self.config.columns, keeps_codes)
        yield from read_parts(self.files.paths[0], self._parts, reading)
        reading.refuse_mixed_languages()
        self.left_out.clear()
        self.left_out.update(reading.left_out)


def file_digest(path: str) -> str:
    try:
        if os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path):
            raise UserError(f"{path}: a corpus is read more than once; save it to a file")
        return sha256(path)
    except OSError as error:
        raise unreadable(path, error) from None


def _without_blank_end(texts: Iterator[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    blanks = 0
    for text in texts:
        if text == ("", ""):
            blanks += 1
            continue
        if blanks:
            yield from repeat(("", ""), blanks)
            blanks = 0
        yield text


def _weighted(texts: Iterator[tuple[str, str]], path: str) -> Iterator[Pair]:
    for number, (text, line) in enumerate(zip_longest(texts, read_lines(path), fillvalue=None), 1):
        if text is None and not str(line).strip():
            continue
        if text is None or line is None:
            more = "more" if line else "fewer"
            raise UserError(f"{path}:{number}: {more} weights than pairs; give one for each line")
        try:
            weight = float(line)
        except ValueError:
            weight = math.nan
        if not 0 <= weight < 1e30:
            raise UserError(f"{path}:{number}: expected a weight of 0 or more, found {line[:40]!r}")
        yield Pair(*text, weight)
