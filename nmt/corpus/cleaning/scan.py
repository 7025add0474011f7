"""Goes through a corpus twice: to learn from a sample of it, and to find every pair's faults."""

import heapq
import json
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nmt.config.corpora import Cleaning
from nmt.console import counter
from nmt.corpus.cleaning.detector import FAULTS, FaultDetector, verdict
from nmt.corpus.pairs import Pair, ParallelText
from nmt.corpus.selection import pair_hash

FAULTS_FILE, _TALLY_FILE = "faults.bin", "tally.json"
_SAMPLE_COST = 40_000_000  # about 130,000 pairs of 12 words a side, or 40,000 of 25
_BLOCK_COST = 2_000_000


class Tally(NamedTuple):
    """How often each combination of faults occurs, whichever rules are on."""

    counts: list[tuple[int, int]]  # flags of faults, and how many pairs have just those
    corpus_size: int  # more than were counted, if those are a sample
    blind_spot: str | None  # what the rules could not look for, and why

    @property
    def pairs(self) -> int:
        return sum(count for _, count in self.counts)

    def reasons(self, rules: Cleaning) -> Counter[str]:
        """Returns how many pairs each rule drops, the most first."""
        found = Counter[str]()
        for faults, count in self.counts:
            if reason := verdict(faults, rules)[0]:
                found[reason] += count
        return Counter(dict(found.most_common()))

    def in_words(self, rules: Cleaning) -> dict[str, int]:
        return {FAULTS[reason]: count for reason, count in self.reasons(rules).items()}

    def repaired(self, rules: Cleaning) -> int:
        """Returns how many of the kept pairs are repaired."""
        return sum(count for faults, count in self.counts if verdict(faults, rules) == (None, True))


def write(text: ParallelText, validation: Collection[str], is_sampled: bool, folder: Path) -> None:
    """Writes each pair's flags and their tally, or if `is_sampled`, only the sample's tally."""
    sample, repeats, corpus_size = _sample(text)
    detector = FaultDetector(list(sample.values()), validation)
    known = dict(zip(sample, detector.sample_faults, strict=True))
    counts = Counter[int]()
    if is_sampled:
        counts.update(known[key] for key in repeats.elements())
    else:
        with open(folder / FAULTS_FILE, "wb") as file:
            for block in _blocks(text, "Cleaning"):
                keys = list(map(pair_hash, block))
                new = {key: pair for key, pair in zip(keys, block, strict=True) if key not in known}
                detected = dict(zip(new, detector.detect(list(new.values())), strict=True))
                faults = [detected[key] if key in new else known[key] for key in keys]
                file.write(np.array(faults, "<u2").tobytes())
                counts.update(faults)
    tally = Tally(sorted(counts.items()), corpus_size, detector.blind_spot)
    (folder / _TALLY_FILE).write_text(json.dumps(tally._asdict()))


def read_faults(folder: Path) -> Iterator[int]:
    with open(folder / FAULTS_FILE, "rb") as file:
        while block := np.fromfile(file, "<u2", 2**16).tolist():
            yield from block


def read_tally(folder: Path) -> Tally:
    return Tally(**json.loads((folder / _TALLY_FILE).read_text()))


def _sample(text: ParallelText) -> tuple[dict[int, Pair], Counter[int], int]:
    """Picks the distinct pairs whose hashes are lowest, whatever their order in the corpus.

    Returns them and their counts, both by hash, and the corpus's size.
    """
    heap: list[tuple[int, Pair]] = []
    repeats, corpus_size = Counter[int](), 0
    total, ceiling = 0, 2**64  # the sample's cost, and the lowest hash that did not fit
    for pair in chain.from_iterable(_blocks(text, "Sampling")):
        corpus_size += 1
        key = pair_hash(pair)
        if key >= ceiling:
            continue
        repeats[key] += 1
        if repeats[key] == 1:
            heapq.heappush(heap, (-key, pair))
            total += _memory_cost(pair)
        while total > _SAMPLE_COST:
            negated, highest = heapq.heappop(heap)
            ceiling = -negated
            total -= _memory_cost(highest)
            del repeats[ceiling]
    return {-negated: pair for negated, pair in sorted(heap, reverse=True)}, repeats, corpus_size


def _blocks(text: ParallelText, activity: str) -> Iterator[list[Pair]]:
    block, total = [], 0
    with counter(f"{activity} {text}") as add:
        for pair in text:
            block.append(pair)
            total += _memory_cost(pair)
            if total > _BLOCK_COST:
                yield block
                add(len(block))
                block, total = [], 0
    yield block


def _memory_cost(pair: Pair) -> int:
    """Grows as the memory for a pair does: its text, and a link between each two words."""
    size = len(pair.source.encode()) + len(pair.target.encode())
    return 40 + size + min(size, 1500) ** 2 // 128
