"""Goes through a corpus twice: to learn from a sample of it, and to find every pair's faults."""

from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from nmt.console import counter
from nmt.corpus.cleaning.detector import FaultDetector
from nmt.corpus.cleaning.faults import FAULTS_DTYPE, Tally
from nmt.corpus.cleaning.sample import Sample, memory_cost
from nmt.corpus.pairs import Pair, ParallelText
from nmt.corpus.selection import pair_hash

FAULTS_FILE, TALLY_FILE = "faults.bin", "tally.json"
_BLOCK_COST = 2_000_000


def scan_sample(text: ParallelText, validation: Collection[str]) -> Tally:
    """Counts the faults of the sample alone. `validation` has the validation sets' sources."""
    sample, detector, known = _learn(text, validation)
    counts = Counter[int]()
    for key, faults in known.items():
        counts[faults] += sample.repeats[key]
    return Tally(sorted(counts.items()), sample.corpus_size, detector.blind_spot)


def scan_corpus(text: ParallelText, validation: Collection[str], folder: Path) -> None:
    """Writes each pair's faults, and their tally."""
    _, detector, known = _learn(text, validation)
    counts = Counter[int]()
    with open(folder / FAULTS_FILE, "wb") as file:
        for block in _blocks(text, "Cleaning"):
            keys = list(map(pair_hash, block))
            new = {key: pair for key, pair in zip(keys, block, strict=True) if key not in known}
            detected = dict(zip(new, detector.detect(list(new.values())), strict=True))
            faults = [detected[key] if key in new else known[key] for key in keys]
            file.write(np.array(faults, FAULTS_DTYPE).tobytes())
            counts.update(faults)
    tally = Tally(sorted(counts.items()), counts.total(), detector.blind_spot)
    (folder / TALLY_FILE).write_bytes(tally.to_bytes())


def _learn(
    text: ParallelText, validation: Collection[str]
) -> tuple[Sample, FaultDetector, dict[int, int]]:
    """Also returns the faults of the sample's pairs, by their hashes."""
    sample = Sample(pair for block in _blocks(text, "Sampling") for pair in block)
    detector = FaultDetector(list(sample.pairs.values()), validation)
    return sample, detector, dict(zip(sample.pairs, detector.sample_faults, strict=True))


def _blocks(text: ParallelText, activity: str) -> Iterator[list[Pair]]:
    block, total = [], 0
    with counter(f"{activity} {text}") as add:
        for pair in text:
            block.append(pair)
            total += memory_cost(pair)
            if total > _BLOCK_COST:
                yield block
                add(len(block))
                block, total = [], 0
    yield block
