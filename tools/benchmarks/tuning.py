"""Suites for fine-tuning."""

import json
import re
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from tools.benchmarks.bench import Bench, summaries
from tools.benchmarks.cards import nllb_run
from tools.benchmarks.measure import Run, compare, header, measure, megabytes, row
from tools.benchmarks.peers import TUNED

FROZEN = {"freeze_variables": ["encoder", "embeddings"]}
_PREFIX, _STEPS = "translate English to German: ", 5
_PAIRS = 140  # in the default update for Multi30k


def tuning(bench: Bench) -> None:
    """t5-small, with a frozen encoder and tuned whole, beside `transformers`"""
    data = bench.raw | {"source_prefix": _PREFIX, "hold_out": 0}
    train = {"init_from": "google-t5/t5-small", "max_step": _STEPS, "save_summary_steps": 1}
    folders: list[Path] = []

    def ours(params: dict[str, Any], resumed: Path | None = None) -> Run:
        config = {"data": data, "params": params, "train": train}
        flags = ["--model_dir", str(resumed)] if resumed else []
        process, folder = bench.command("train", config, flags=flags, keeps_checkpoints=True)
        folders.append(folder)
        records = summaries(resumed or folder)[2:]  # a resumed run compiles in update 2
        seconds = sum(r["target_tokens"] / r["target_tokens_per_second"] for r in records)
        speed = sum(record["target_tokens"] for record in records) / seconds
        return Run(speed, process.first(f"/{_STEPS} ")[0], process.peak)

    def later_pass() -> Run:
        """The same updates again, from step 1. The cache now has their sources, as in any pass."""
        shutil.rmtree(folders[-1] / f"ckpt-{_STEPS}")
        return ours(FROZEN, folders[-1])

    def peer(way: str) -> Run:
        script = Path(__file__).with_name("transformers_tuning.py")
        arguments = [*bench.raw.values(), _PREFIX, str(_PAIRS), str(_STEPS), way]
        process = measure([sys.executable, "-P", script, *arguments], bench.folder, **TUNED)
        speed = json.loads(process.first("tokens_per_second")[1])["tokens_per_second"]
        return Run(speed, process.first("step 1")[0], process.peak)

    frozen: dict[str, Callable[[], Run]] = {
        "Frozen encoder, first pass": partial(ours, FROZEN),
        "Frozen encoder, later passes": later_pass,
        "`transformers`, frozen encoder": partial(peer, "frozen"),
    }
    compare(bench.rounds, frozen)
    print()
    whole: dict[str, Callable[[], Run]] = {
        "Whole": partial(ours, {}),
        "`transformers`, whole": partial(peer, "whole"),
    }
    compare(bench.rounds, whole)


def nllb(bench: Bench) -> None:
    """two updates and two saves of a model of NLLB-600M's shape, within 8 GB"""
    start = nllb_run(bench.folder, bench.data, "600M")
    train: dict[str, Any] = {"memory_budget": "8GB", "keep_checkpoint_max": 1, "max_step": 2}
    train |= {"precision": "float32", "batch_type": "tokens", "effective_batch_size": 256}
    header("", "Estimate MB", "Peak MB")
    for name, params in (
        ("LoRA, rank 16, Adam", {"lora": {}}),
        ("Frozen encoder and embeddings, Adafactor", FROZEN | {"optimizer": "Adafactor"}),
        ("Whole, Adafactor", {"optimizer": "Adafactor"}),
    ):
        config: dict[str, Any] = {"data": {"hold_out": 0}, "params": params, "train": train}
        process, _ = bench.command("train", config, start)
        estimate = float(re.findall(r"about ([\d.]+) GB", process.first("Memory ")[1])[0]) * 1e9
        row(name, megabytes(estimate), megabytes(process.peak))
