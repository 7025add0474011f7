"""Suites for fine-tuning."""

import json
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nmt.checkpoints.checkpoint import write_model
from nmt.checkpoints.stored_model import ModelInMemory
from nmt.config.model import Architecture
from nmt.config.schema import RunConfig
from nmt.interop.families import family
from nmt.model.layout import Layout, initial_value
from nmt.text import read_lines
from nmt.tokens.codec import Codec
from nmt.tokens.pieces import Pieces
from nmt.tokens.subwords import Subwords, learn_subwords
from tools.benchmarks.bench import Bench
from tools.benchmarks.measure import Run, compare, header, measure, megabytes, row

FROZEN = {"freeze_variables": ["encoder", "embeddings"]}
_PREFIX, _PAIRS, _STEPS = "translate English to German: ", 48, 7
_NLLB_600M = {"model_type": "m2m_100", "d_model": 1024, "attention_dropout": 0.1} | {
    f"{stack}_{key}": value
    for stack in ("encoder", "decoder")
    for key, value in (("layers", 12), ("attention_heads", 16), ("ffn_dim", 4096))
}


def tuning(bench: Bench) -> None:
    """t5-small, tuned whole, with a frozen encoder and with LoRA, beside `transformers`"""

    def ours(params: dict[str, Any]) -> Run:
        train: dict[str, Any] = {"init_from": "google-t5/t5-small", "effective_batch_size": _PAIRS}
        train |= {"max_step": _STEPS, "save_summary_steps": 2, "keep_checkpoint_max": 1}
        data = bench.raw | {"source_prefix": _PREFIX, "hold_out": 0}
        return bench.timed({"data": data, "params": params, "train": train})

    def peer() -> Run:
        script = Path(__file__).with_name("transformers_tuning.py")
        arguments = [*bench.raw.values(), _PREFIX, str(_PAIRS), str(_STEPS)]
        process = measure([sys.executable, "-P", script, *arguments], bench.folder)
        speed = json.loads(process.first("tokens_per_second")[1])["tokens_per_second"]
        return Run(speed, process.first("step 1")[0], process.peak)

    runners: dict[str, Callable[[], Run]] = {
        "Frozen encoder and embeddings": partial(ours, FROZEN),
        "LoRA, rank 16": partial(ours, {"lora": {}}),
        "The whole model": partial(ours, {}),
        "`transformers`, frozen encoder and embeddings": peer,
    }
    compare(bench.rounds, runners)


def nllb(bench: Bench) -> None:
    """two updates and two saves of a random model of NLLB-600M's shape, within 8 GB"""
    start = bench.folder / "nllb"
    write_model(start, _random_nllb(bench), RunConfig())
    train: dict[str, Any] = {
        "init_from": str(start),
        "memory_budget": "8GB",
        "keep_checkpoint_max": 1,
    }
    train |= {"max_step": 2, "batch_type": "tokens", "effective_batch_size": 256}
    header("", "Estimate MB", "Peak MB")
    for name, params in (
        ("LoRA, rank 16, Adam", {"lora": {}}),
        (
            "Frozen encoder and embeddings, Adafactor",
            FROZEN | {"optimizer": "Adafactor", "learning_rate": 1e-3},
        ),
    ):
        data = bench.raw | {"hold_out": 0}
        process, _ = bench.command("train", {"data": data, "params": params, "train": train})
        estimate = float(re.findall(r"about ([\d.]+) GB", process.first("Memory ")[1])[0]) * 1e9
        row(name, megabytes(estimate), megabytes(process.peak))


def _random_nllb(bench: Bench) -> ModelInMemory:
    subwords = Subwords(learn_subwords(read_lines(bench.raw["train_labels_file"]), 8000))
    tokens = subwords.tokens() + [f"<unused_{index}>" for index in range(subwords.size, 256_206)]
    pieces = Pieces(subwords.model, "sentencepiece.bpe.model", tokens, 2, 2, (), False)
    keys = family(_NLLB_600M).architecture(_NLLB_600M) | {"share_embeddings": "all"}
    layout = Layout(Architecture.parse(keys), pieces.size, pieces.size)
    weights: dict[str, np.ndarray] = {
        name: initial_value(name, shape, 1) for name, shape in layout.shapes.items()
    }
    return ModelInMemory(Path(), layout.config, Codec(pieces, pieces, source_end=(2,)), weights)
