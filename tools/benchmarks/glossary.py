"""The suite that asks whether learning to follow terms costs anything on other strings.

Two seeds of one run differ by as much as the effect in question, so it takes several of each.
"""

import statistics
from pathlib import Path

from sacrebleu import corpus_chrf
from scipy.stats import ttest_1samp

import nmt
from nmt.corpus.pairs import Pair
from nmt.tokens.markup.markup import Markup
from nmt.tokens.markup.terms import Glossary
from tools.benchmarks import catalogs
from tools.benchmarks.bench import Bench
from tools.benchmarks.measure import header, row
from tools.configs import with_keys

_SEEDS = range(1, 11)
_SIDES = "placeholders", "terms"
_MORE_PACKAGES = (
    "baobab zenity-common sed gnome-calculator brasero-common cheese-common simple-scan "
    "totem-common gnome-disk-utility seahorse gnome-system-monitor gnome-terminal-data"
)


def glossary(bench: Bench) -> None:
    """chrF on strings without a term, tuned with and without a glossary, over ten seeds"""
    catalogs.write_catalogs(folder := bench.folder / "glossary")
    catalogs.download(folder, "more", _MORE_PACKAGES)
    for seed in _SEEDS:
        for side in _SIDES:
            keys = with_keys(catalogs.RUNS[side], {"train": {"seed": seed}})
            catalogs.tune(bench, folder, f"{side}-{seed}", keys)
    sets = _without_terms(folder)
    outputs = {side: [_outputs(folder / f"{side}-{s}", sets) for s in _SEEDS] for side in _SIDES}
    _report(sets, outputs)


def _without_terms(folder: Path) -> dict[str, list[Pair]]:
    """The test set's strings, and those of more programs that are like none seen so far."""
    test = catalogs.read(folder, "test")
    known = [pair[:2] for pair in catalogs.read(folder, "train") + test]
    more = [Pair(*pair) for pair in catalogs.unlike(known, catalogs.pairs_of(folder / "more"))]
    terms = catalogs.read(folder, "glossary") + catalogs.read(folder, "unseen-terms")
    markup = Markup((), Glossary(term[:2] for term in terms))
    sets = {"The test set": test, "More programs": more}
    return {name: [p for p in pairs if not markup.terms(p.source)] for name, pairs in sets.items()}


def _outputs(run: Path, sets: dict[str, list[Pair]]) -> dict[Pair, str]:
    pairs = [pair for part in sets.values() for pair in part]
    # The question is what training costs, so the beam keeps its own order.
    texts = nmt.load(run / "served").translate([pair.source for pair in pairs], lexicon_weight=0)
    return dict(zip(pairs, texts, strict=True))


def _report(sets: dict[str, list[Pair]], outputs: dict[str, list[dict[Pair, str]]]) -> None:
    header("", "Strings", "Without a glossary", "With one", "Difference, with its 95% interval")
    for name, pairs in (sets | {"Both": [p for part in sets.values() for p in part]}).items():
        references = [[pair.target for pair in pairs]]
        without, with_one = (
            [corpus_chrf([run[pair] for pair in pairs], references).score for run in outputs[side]]
            for side in _SIDES
        )
        gains = [new - old for old, new in zip(without, with_one, strict=True)]
        low, high = ttest_1samp(gains, 0).confidence_interval()
        gain = f"{statistics.mean(gains):+.2f} ({low:+.2f} to {high:+.2f})"
        row(name, f"{len(pairs):,}", _mean_and_range(without), _mean_and_range(with_one), gain)


def _mean_and_range(scores: list[float]) -> str:
    return f"{statistics.mean(scores):.2f} ({min(scores):.2f} to {max(scores):.2f})"
