"""Each suite prints one table. Speeds alternate, so that a drifting machine treats all alike."""

import random
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from nmt.text import read_lines
from tools.benchmarks.bench import BASE, MEDIUM, SMALL, Bench
from tools.benchmarks.measure import Run, compare, header, megabytes, row

SMALL_GPU = Path(__file__).resolve().parents[2] / "config" / "small-gpu.yml"


def speed(bench: Bench) -> None:
    """tokens/s beside OpenNMT-tf, on the small model with 4,096-token updates"""
    compare(
        bench.rounds,
        {
            "nmt": lambda: bench.ours(SMALL, 40, batch_size="auto", effective_batch_size=4096),
            "OpenNMT-tf": lambda: bench.peer(SMALL, 40, batch_size=4096, effective_batch_size=None),
        },
    )


def accumulation(bench: Bench) -> None:
    """8,192-token updates, in eight parts, recomputed, and whole"""

    def runner(**train: Any) -> Callable[[], Run]:
        return lambda: bench.ours(SMALL, 12, effective_batch_size=8192, **train)

    compare(
        bench.rounds,
        {
            "8 × 1,024": runner(batch_size=1024),
            "1 × 8,192, recompute": runner(batch_size=8192, recompute=True),
            "1 × 8,192": runner(batch_size=8192),
        },
    )


def memory(bench: Bench) -> None:
    """Transformer-base's peak beside OpenNMT-tf's, and with recompute"""
    train: dict[str, Any] = {"batch_size": 2048, "effective_batch_size": 4096}
    compare(
        1,
        {
            "nmt": lambda: bench.ours(BASE, 3, **train),
            "nmt, recompute": lambda: bench.ours(BASE, 3, recompute=True, **train),
            "OpenNMT-tf": lambda: bench.peer(BASE, 3, **train),
        },
    )


def estimate(bench: Bench) -> None:
    """the memory that `check` predicts against the measured peak, and config/small-gpu.yml"""
    for side in ("en", "de"):
        lines = list(read_lines(bench.data / f"val.{side}.gz"))[:16]
        (bench.folder / f"val.{side}").write_text("\n".join(lines), encoding="utf-8")
    data = {
        "train_features_file": str(bench.data / "train.en.gz"),
        "train_labels_file": str(bench.data / "train.de.gz"),
        "eval_features_file": "val.en",
        "eval_labels_file": "val.de",
    }
    cases: dict[str, tuple[dict[str, Any], list[Path]]] = {
        str(shape): (bench.config(shape, 3, batch_size=2048, effective_batch_size=4096), [])
        for shape in (SMALL, MEDIUM, BASE)
    }
    # Two updates of 25,000 tokens, an evaluation that runs to the length limit, and saves.
    cases["small-gpu.yml (3 GB)"] = {"data": data, "train": {"max_step": 2}}, [SMALL_GPU]
    header("", "Estimate MB", "Peak MB", "Error")
    for name, (config, files) in cases.items():
        line = bench.command("check", config, *files)[0].first("Memory ")[1]
        expected = float(re.findall(r"about ([\d.]+) GB", line)[0]) * 1e9
        peak = bench.command("train", config, *files)[0].peak
        row(name, megabytes(expected), megabytes(peak), f"{expected / peak - 1:+.0%}")


def preparation(bench: Bench) -> None:
    """time and memory to prepare 30,000 to 3,000,000 pairs, and to start again"""
    sides = [list(read_lines(bench.data / f"train.{side}.gz")) for side in ("en", "de")]
    pairs, chance = list(zip(*sides, strict=True)), random.Random(0)
    header("Pairs", "Seconds to the plan", "Again, cached", "Peak MB", "Again, cached")
    for count in (30_000, 1_000_000, 3_000_000):
        with open(bench.folder / "large.tsv", "w", encoding="utf-8") as file:
            for number in range(count):  # the number keeps every pair different
                print(
                    *(f"{text.expandtabs(1)} {number}" for text in chance.choice(pairs)),
                    sep="\t",
                    file=file,
                )
        config = {
            "model": "TransformerTiny",
            "data": {
                "train_file": "large.tsv",
                "deduplicate": True,
                "hold_out": 0,
                "subwords": {"vocab_size": 8000},
            },
            "train": {"max_step": 20},
        }
        runs = [bench.command("train", config)[0] for _ in range(2)]
        row(
            f"{count:,}",
            *(f"{run.first('pairs kept')[0]:.0f}" for run in runs),
            *(megabytes(run.peak) for run in runs),
        )
