"""Goes through a corpus twice: to learn from a sample of it, and to judge every pair."""

from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from nmt.console import counter
from nmt.corpus.cleaning.faults import FAULTS, Tally
from nmt.corpus.cleaning.judge import Judge
from nmt.corpus.cleaning.sample import Sample, cost
from nmt.corpus.pairs import Pair, ParallelText
from nmt.corpus.selection import pair_hash

FAULTS_FILE, TALLY_FILE = "faults.bin", "tally.json"
_BLOCK_COST = 2_000_000


def survey_sample(text: ParallelText, validation: Collection[str]) -> Tally:
    sample, judge, known = _learn(text, validation)
    counts = Counter[int]()
    for key, faults in known.items():
        counts[faults] += sample.repeats[key]
    return Tally(sorted(counts.items()), sample.corpus_size, judge.blind_spot)


def survey(text: ParallelText, validation: Collection[str], folder: Path) -> None:
    """Writes each pair's faults, and their tally."""
    _, judge, known = _learn(text, validation)
    counts = Counter[int]()
    with open(folder / FAULTS_FILE, "wb") as file:
        for block in _blocks(text, "Cleaning"):
            keys = list(map(pair_hash, block))
            new = {key: pair for key, pair in zip(keys, block, strict=True) if key not in known}
            judged = dict(zip(new, judge.judge(list(new.values())), strict=True))
            faults = [judged[key] if key in new else known[key] for key in keys]
            file.write(np.array(faults, FAULTS).tobytes())
            counts.update(faults)
    tally = Tally(sorted(counts.items()), counts.total(), judge.blind_spot)
    (folder / TALLY_FILE).write_bytes(tally.to_bytes())


def _learn(text: ParallelText, validation: Collection[str]) -> tuple[Sample, Judge, dict[int, int]]:
    """Also returns the faults of the sample's pairs, by their hashes."""
    sample = Sample(pair for block in _blocks(text, "Sampling") for pair in block)
    judge = Judge(list(sample.pairs.values()), validation)
    return sample, judge, dict(zip(sample.pairs, judge.faults, strict=True))


def _blocks(text: ParallelText, activity: str) -> Iterator[list[Pair]]:
    block, total = [], 0
    with counter(f"{activity} {text}") as add:
        for pair in text:
            block.append(pair)
            if (total := total + cost(pair)) > _BLOCK_COST:
                yield block
                add(len(block))
                block, total = [], 0
    yield block
