"""The suite that holds each translation's confidence against its chrF."""

import cProfile
import pstats
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from sacrebleu import sentence_chrf
from scipy.stats import spearmanr

import nmt
from nmt.corpus.pairs import Pair
from nmt.text import read_lines
from tools.benchmarks import catalogs
from tools.benchmarks.bench import NMT, Bench
from tools.benchmarks.measure import header, measure, row
from tools.benchmarks.text import PREFIX

_ADDED_FUNCTIONS = "log_prob_of", "_surprisal", "confidence"


def confidence(bench: Bench) -> None:
    """t5-small's exports, untuned and tuned: how well the confidence finds poor translations"""
    catalogs.write_catalogs(folder := bench.folder / "confidence")
    catalogs.tune(bench, folder, "tuned", {"train": {"max_step": 60}, "eval": {"steps": 60}})
    flags = ["--checkpoint_path", catalogs.MODEL, "--set", f"data.source_prefix={PREFIX}"]
    measure([*NMT, "export", "--format", "ctranslate2", "--output_dir", "untuned", *flags], folder)
    sides = (read_lines(bench.data.parent / f"news/test.{side}.gz") for side in ("en", "de"))
    news, strings = list(map(Pair, *sides)), catalogs.read(folder, "test")
    means = "Mean confidence", "Mean chrF", "chrF of the least sure fifth", "Of the surest"
    header("", "Lines", "Correlation of the score", "Of the confidence", *means, "Added time")
    row("Untuned, news", *figures(folder / "untuned", news))
    row("Untuned, catalogs", *figures(folder / "untuned", strings))
    row("Tuned, catalogs", *figures(folder / "tuned/served", strings[::2]))


def figures(export: Path, pairs: Sequence[Pair]) -> Iterator[str]:
    model = nmt.load(export)
    with cProfile.Profile() as profile:
        found = [best for (best,) in model.translate((p.source for p in pairs), details=True)]
    judged = zip(found, pairs, strict=True)
    chrf = np.array([sentence_chrf(best.text, [pair.target]).score for best, pair in judged]) / 100
    confidences = np.array([best.confidence for best in found])
    yield f"{len(pairs):,}"
    for values in ([best.score for best in found], confidences):
        yield f"{spearmanr(values, chrf).statistic:.2f}"
    least_sure, *_, surest = np.array_split(chrf[np.argsort(confidences)], 5)
    yield from (f"{values.mean():.2f}" for values in (confidences, chrf, least_sure, surest))
    times = pstats.Stats(profile).get_stats_profile()
    added = sum(times.func_profiles[name].cumtime for name in _ADDED_FUNCTIONS)
    yield f"{added / times.total_tt:.1%}"
