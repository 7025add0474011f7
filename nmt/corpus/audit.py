"""Looks for what would hurt a run without stopping it."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from nmt.console import counter
from nmt.corpus.cleaning import CleanedText
from nmt.corpus.pairs import Pair, ParallelText

_BLOCK = 200  # pairs whose lengths are compared at once
_LARGEST_SHIFT = 5
_FIRST_PAIRS = 20_000  # of a corpus, which are all looked at


class Audit(NamedTuple):
    findings: list[str]
    sample: list[Pair]  # the validation sets, and pairs from all over the corpora


def audit(texts: Sequence[ParallelText], eval_sets: Mapping[str, Sequence[Pair]]) -> Audit:
    findings: list[str] = []
    sample = [pair for pairs in eval_sets.values() for pair in pairs]
    with counter("Checking") as add:
        for text in texts:
            pairs = iter(text.original if isinstance(text, CleanedText) else text)
            line, shift = 1, None
            while block := list(islice(pairs, _BLOCK)):
                shift = shift or _shift(str(text), line, block)
                # The start of the corpus, then ever fewer of its blocks.
                if (line // _BLOCK) % (1 + line // _FIRST_PAIRS) ** 2 == 0:
                    sample += block
                line += len(block)
                add(len(block))
            if shift:
                findings.append(shift)
    for name, eval_pairs in eval_sets.items():
        if shift := _shift(f"the {name} set", 1, eval_pairs):
            findings.append(shift)
    return Audit(findings, sample)


def _shift(name: str, first_line: int, pairs: Sequence[Pair]) -> str | None:
    """Returns a finding if the lengths of the two sides do not correlate as they should."""
    lengths = [(len(pair.source), len(pair.target)) for pair in pairs]
    if sum(map(all, lengths)) < 30:
        return None
    # An empty or a freak line on each side would outweigh all the others.
    logs = np.log(np.where(lengths, lengths, np.nan))
    logs = np.clip(logs, *np.nanpercentile(logs, [5, 95], axis=0))
    sources, targets = np.nan_to_num(logs - np.nanmean(logs, axis=0)).T
    if min(sources.std(), targets.std()) < 0.05:
        return None
    shifts = range(-_LARGEST_SHIFT, _LARGEST_SHIFT + 1)
    correlations = {shift: np.corrcoef(sources, np.roll(targets, -shift))[0, 1] for shift in shifts}
    best = max(correlations, key=lambda shift: correlations[shift])
    place = f"{name}: in lines {first_line:,} to {first_line + len(pairs) - 1:,}"
    if correlations[best] > correlations[0] + 0.3 and correlations[best] > 0.5:
        direction = "later" if best > 0 else "earlier"
        return (
            f"{place}, source lengths match the targets {abs(best)} line(s) {direction}; the files "
            "look shifted, so look for a missing or split line there or just before"
        )
    if correlations[0] < 0.2 and len(pairs) >= _BLOCK:
        return f"{place}, source and target lengths are unrelated; the files may be shifted"
    return None
