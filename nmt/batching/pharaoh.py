"""Reads `data.train_alignments`: for each pair, a line of links such as `0-0 1-2 2-1`."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from nmt.batching.links import stored_links
from nmt.console import warn
from nmt.corpus.pairs import ParallelText
from nmt.errors import UserError
from nmt.files import sha256
from nmt.text import read_lines, unreadable
from nmt.tokens.codec import Codec
from nmt.tokens.units import Units, unit_name, words_of

_LINK = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")
_ENOUGH_TO_TELL = 50  # pairs with more tokens than words


@dataclass(frozen=True, slots=True)
class LinkedPair:
    """A pair that carries its line of the file, so that dropping another cannot shift it."""

    source: str
    target: str
    weight: float
    links: str
    place: str  # FILE:LINE


def identity(path: str) -> str:
    if Path(path).is_fifo():
        raise UserError(f"{path}: alignments are read more than once; save them to a file")
    try:
        return sha256(path)
    except OSError as error:
        raise unreadable(path, error) from None


def linked_pairs(text: ParallelText, path: str) -> Iterator[LinkedPair]:
    """Yields the kept pairs with their links. A repaired pair has none: its words may differ."""
    for number, (outcome, line) in enumerate(zip_longest(text.outcomes(), read_lines(path)), 1):
        if outcome is None and not line.strip():
            continue
        if outcome is None or line is None:
            raise UserError(
                f"{path}:{number}: {'more' if line else 'fewer'} lines than {text} has pairs; "
                "give one for each pair, and an empty one for a pair without links"
            )
        read, pair = outcome
        if pair:
            links = line if pair == read else ""
            yield LinkedPair(pair.source, pair.target, pair.weight, links, f"{path}:{number}")


class LinkEncoder:
    def __init__(self, codec: Codec) -> None:
        self.codec = codec
        self.source_units, self.target_units = Units(codec.source), Units(codec.target)
        self.counts = Counter[str]()  # for `check_counts`

    def encode(self, pair: LinkedPair, source: list[int], target: list[int]) -> list[int]:
        """Checks the pair's links, and returns the numbers that the cache holds for them."""
        links = _parsed(pair)
        texts, unit = (pair.source, pair.target), unit_name(self.codec.source)
        if links and unit == "words" and any(text.split() != words_of(text) for text in texts):
            self.counts["ambiguous"] += 1
            links = []
        bounds = (
            self.source_units.bounds(pair.source, source),
            self.target_units.bounds(pair.target, target),
        )
        for side, numbers in enumerate(zip(*links, strict=True)):
            units, words, last = len(bounds[side]) - 1, len(words_of(texts[side])), max(numbers)
            if last >= units:
                raise _out_of_range(pair, links[numbers.index(last)], side, units, unit)
            self.counts["with more tokens than words"] += units > words
            self.counts["linked past their words"] += last >= words
        self.counts["pairs"] += 1
        self.counts["linked"] += bool(links)
        return stored_links(links, *bounds, source, target, self.codec)


def check_counts(path: str, counts: Mapping[str, int]) -> None:
    counts = Counter(counts)
    if not counts["linked"]:
        raise UserError(
            f"{path}: no pair that is trained on has a link that can be used; "
            "align the corpus, with plain spaces between its words"
        )
    if counts["ambiguous"]:
        warn(
            f"{path}: {counts['ambiguous']:,} of {counts['pairs']:,} pairs are trained on without "
            "their links, as aligners disagree on whether their no-break or other unusual spaces "
            "end a word; to use them, make those plain spaces, and align again"
        )
    is_split = counts["with more tokens than words"] >= _ENOUGH_TO_TELL
    if is_split and not counts["linked past their words"]:
        warn(
            f"{path}: its links seem to count words, but they are read as counting the tokens of "
            "data.source_tokenization and target_tokenization; align the tokenised text"
        )


def _parsed(pair: LinkedPair) -> list[tuple[int, int]]:
    links = set()
    for item in pair.links.split():
        if not (match := _LINK.fullmatch(item)):
            raise UserError(
                f"{pair.place}: expected links such as `0-0 1-2`, from a source word to a target "
                f"word, and found {item[:40]!r}; save the alignments in this Pharaoh format"
            )
        links.add((int(match[1]), int(match[2])))
    return sorted(links)


def _out_of_range(
    pair: LinkedPair, link: tuple[int, int], side: int, units: int, unit: str
) -> UserError:
    name, text = (("source", pair.source), ("target", pair.target))[side]
    return UserError(
        f"{pair.place}: the link {link[0]}-{link[1]} is past the end of the {name}, which has "
        f"{units} {unit}: {text[:80]!r}; check that line N aligns pair N, and that a link is "
        f"source-target, in {unit} counted from 0"
    )
