"""`data.train_alignments`: from Pharaoh's lines, such as `0-0 1-2 2-1`, to a batch's matrices.

In the cache, a pair's links lie right after its tokens, so they follow it through dropping, mixing
and packing, none of which knows of them. First comes each label's number of links. Then, for each
link, the first place and the length of its source word.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np

from nmt.arrays import firsts, runs
from nmt.batching.batch import PackedRows, RowShape
from nmt.console import warn
from nmt.corpus.pairs import ParallelText
from nmt.errors import UserError
from nmt.files import sha256
from nmt.text import read_lines, unreadable
from nmt.tokens.codec import Codec
from nmt.tokens.units import Units, unit_name, words_of

_LINK = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")
_SIDES = "source", "target"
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
        source_bounds = self.source_units.bounds(pair.source, source)
        target_bounds = self.target_units.bounds(pair.target, target)
        bounds = source_bounds, target_bounds
        for side, numbers in enumerate(zip(*links, strict=True)):
            units, words, last = len(bounds[side]) - 1, len(words_of(texts[side])), max(numbers)
            if last >= units:
                link = "-".join(map(str, links[numbers.index(last)]))
                raise UserError(
                    f"{pair.place}: the link {link} is past the end of the {_SIDES[side]}, which "
                    f"has {units} {unit}: {texts[side][:80]!r}; check that line N aligns pair N, "
                    f"and that a link is source-target, in {unit} counted from 0"
                )
            self.counts["with more tokens than words"] += units > words
            self.counts["linked past their words"] += last >= words
        self.counts["pairs"] += 1
        self.counts["linked"] += bool(links)

        # Each token of a target word gets that word's links. Prefixes and the end token get none.
        places, prefix = self.codec.source_places(source), len(self.codec.target_prefix)
        by_label: list[list[int]] = [[] for _ in range(prefix + len(target) + 1)]
        for source_word, target_word in links:
            word = places[source_bounds[source_word] : source_bounds[source_word + 1]]
            if word and word[-1] - word[0] == len(word) - 1:  # its tokens lie together
                for place in range(target_bounds[target_word], target_bounds[target_word + 1]):
                    by_label[prefix + place] += word[0], len(word)
        return [*(len(spans) // 2 for spans in by_label), *chain.from_iterable(by_label)]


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


def link_matrices(rows: PackedRows, shape: RowShape) -> np.ndarray:
    """[rows, target, source]. A link is worth 1, shared among its source word's tokens."""
    pairs, sources, targets = rows.pairs, rows.pairs.sources, rows.pairs.targets
    starts = pairs.entries["start"] + sources + targets + 1
    by_label = pairs.read(runs(starts, targets)).astype(np.int64)
    by_pair = np.add.reduceat(by_label, firsts(targets))
    spans = pairs.read(runs(starts + targets, 2 * by_pair)).astype(np.int64)
    places, lengths = spans.reshape(-1, 2).T

    def in_row(lengths: np.ndarray) -> np.ndarray:
        """[pairs]: where each pair starts in its row."""
        return firsts(lengths) - firsts(lengths)[firsts(rows.counts)].repeat(rows.counts)

    row = np.arange(len(rows)).repeat(rows.counts).repeat(by_pair)
    label = runs(in_row(targets), targets).repeat(by_label)
    columns = runs(in_row(sources).repeat(by_pair) + places, lengths)
    matrices = np.zeros((len(rows), shape.target, shape.source), np.float32)
    matrices[row.repeat(lengths), label.repeat(lengths), columns] = (1 / lengths).repeat(lengths)
    return matrices
