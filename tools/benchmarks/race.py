"""The suite that races OpenNMT-tf and Eole to a good model, and then to a translated test set."""

import re
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml
from sacrebleu import corpus_bleu

from nmt.text import read_lines
from tools.benchmarks import eole
from tools.benchmarks.bench import NMT, SMALL, Bench
from tools.benchmarks.measure import Process, header, measure, row, spread
from tools.benchmarks.peers import TUNED

GOAL = 33
PICTURE = Path("build/race.svg")
_CHECKPOINTS = 8
_SCORED = 3  # the last ones
_DECODING = {"beam_width": 4, "length_penalty": 1, "maximum_decoding_length": 100}

# A decaying rate does best at its end, so a run much longer than the goal needs would be unfair.
# Dropout only slows such short runs, so none has any. nmt picks the rest of its recipe itself.
OUR_STEPS = 560
PEER_STEPS = 2560
EOLE_STEPS = 1600
_GATED_FFN = 176  # as many parameters as the small model's plain one
PEER_RECIPE: dict[str, Any] = {
    "params": {
        "dropout": 0,
        "optimizer": "Adam",
        "optimizer_params": {"beta_2": 0.98},
        "learning_rate": 0.003,
        "decay_type": "CosineAnnealing",
        "decay_params": {"warmup_steps": PEER_STEPS // 8, "max_step": PEER_STEPS},
    },
    "train": {"batch_size": 1024, "effective_batch_size": None, "length_bucket_width": 1},
}
EOLE_RECIPE: dict[str, Any] = {
    "report_every": 100,
    "seed": 1,
    "model": {
        "transformer_ff": _GATED_FFN,
        "mlp_activation_fn": "gated-silu",
        "layer_norm": "standard",  # its RMS norm starts from uninitialised gains, and gives NaN
        "head_dim": SMALL.num_units // SMALL.num_heads,
        "query_norm": True,
        "key_norm": True,
        "rope_config": {"rotary_theta": 1000, "rotary_interleave": False},
        "embeddings": {"position_encoding_type": "Rotary", "normalize": True},
    },
    "training": {
        "optim": "adamw",
        "adam_beta2": 0.98,
        "weight_decay": 0.03,
        "learning_rate": 0.004,
        "decay_method": "cosine",
        "warmup_steps": EOLE_STEPS // 10,
        "dropout": [0.0],
        "param_init_method": "normal",
        "param_init": SMALL.num_units**-0.5,
        "log_attention_entropy": False,
        "save_checkpoint_steps": EOLE_STEPS // _CHECKPOINTS,
    },
}


class Point(NamedTuple):
    seconds: float  # from the command, to the checkpoint
    bleu: float
    checkpoint: Path


def race(bench: Bench) -> None:
    """wall time to BLEU 33 beside tuned peers, then beam search with the same weights"""
    trainers: dict[str, Callable[[], list[Point]]] = {
        "nmt": lambda: ours(bench, OUR_STEPS),
        "Eole, tuned": lambda: with_eole(bench, EOLE_STEPS, EOLE_RECIPE),
        "OpenNMT-tf, tuned": lambda: peer(bench, PEER_STEPS, PEER_RECIPE),
    }
    curves = {name: train() for name, train in trainers.items()}
    header("", f"Seconds to BLEU {GOAL}", "Seconds in all", "Last BLEU")
    for name, points in curves.items():
        reached = next((f"{p.seconds:.0f}" for p in points if p.bleu >= GOAL), "not reached")
        row(name, reached, f"{points[-1].seconds:.0f}", f"{points[-1].bleu:.2f}")
    _draw(curves)
    print()
    translation(bench, curves["OpenNMT-tf, tuned"][-1].checkpoint)


def ours(bench: Bench, steps: int) -> list[Point]:
    config = {
        "model": SMALL.model | {"type": "TransformerModern", "ffn_inner_dim": _GATED_FFN},
        "data": bench.pieces | {"hold_out": 0},
        "params": {"label_smoothing": 0.1, "dropout": 0, "length_penalty": 0},
        "train": _length(steps) | {"effective_batch_size": 1024, "batch_type": "tokens"},
    }
    return _scored(bench, bench.command("train", config, keeps_checkpoints=True)[0])


def with_eole(bench: Bench, steps: int, recipe: dict[str, Any]) -> list[Point]:
    """With all that works there of TransformerModern's parts. It has no Muon."""
    training, folder = eole.train(bench, SMALL, steps, 1024, TUNED, recipe)
    saves = ((at, re.search(r"weights to (step_\d+)", line)) for at, line in training.lines)
    return _points(bench, {folder / match[1]: at for at, match in saves if match}, eole.translate)


def peer(bench: Bench, steps: int, recipe: dict[str, Any]) -> list[Point]:
    """It starts from nmt's embeddings, of variance 1/width: its own are much smaller."""
    tokens = bench.tokens
    rows = np.random.default_rng(0).normal(0, SMALL.num_units**-0.5, (len(tokens), SMALL.num_units))
    with open(bench.folder / "embeddings", "w", encoding="utf-8") as file:
        for token, values in zip(tokens, rows, strict=True):
            print(token, *values.round(5), file=file)
    embedding = {"path": "embeddings", "with_header": False, "case_insensitive": False}
    data = bench.pieces | {"source_embedding": embedding, "target_embedding": embedding}
    config = recipe | {"data": data, "train": recipe["train"] | _length(steps)}
    return _scored(bench, bench.peer_command(SMALL, config, ["train"], TUNED))


def translation(bench: Bench, checkpoint: Path) -> None:
    source, config = bench.cut("test_2016_flickr.en"), _decoding(bench)
    flags = ["--features_file", source, "--predictions_file"]

    def with_peer(output: str, tuning: dict[str, str]) -> Process:
        (bench.folder / output).unlink(missing_ok=True)  # it appends
        arguments = ["--checkpoint_path", str(checkpoint), "infer", *flags, output]
        return bench.peer_command(SMALL, config, arguments, tuning)

    runners: dict[str, Callable[[str], Process]] = {
        "nmt": lambda output: _translate(bench, checkpoint, source, output),
        "OpenNMT-tf, tuned": lambda output: with_peer(output, TUNED),
        "OpenNMT-tf": lambda output: with_peer(output, {}),
    }
    rounds = [[run(name).seconds for name, run in runners.items()] for _ in range(bench.rounds)]
    header("", "Seconds to translate", "Ratio", "BLEU")
    columns = list(zip(*rounds, strict=True))
    for name, seconds in zip(runners, columns, strict=True):
        ratio = statistics.median(columns[-1]) / statistics.median(seconds)
        bleu = _bleu(bench, name, "test_2016_flickr.de")
        row(name, spread(seconds, decimals=1), f"{ratio:.2f}", f"{bleu:.2f}")


def _length(steps: int) -> dict[str, Any]:
    return {
        "max_step": steps,
        "save_checkpoints_steps": steps // _CHECKPOINTS,
        "keep_checkpoint_max": 2 * _CHECKPOINTS,
        "average_last_checkpoints": 0,
    }


def _scored(bench: Bench, training: Process) -> list[Point]:
    """nmt's decoder reads OpenNMT-tf's checkpoints too."""
    saves = ((at, re.search(r"Saved .*?(/.*ckpt-\d+)", line)) for at, line in training.lines)
    return _points(bench, {Path(match[1]): at for at, match in saves if match}, _translate)


def _points(bench: Bench, saves: dict[Path, float], translate: Callable[..., Any]) -> list[Point]:
    """The clock has stopped by now."""
    points = []
    for checkpoint, at in list(saves.items())[-_SCORED:]:
        translate(bench, checkpoint, bench.cut("val.en"), "output")
        points.append(Point(at, _bleu(bench, "output", "val.de"), checkpoint))
    return points


def _decoding(bench: Bench) -> dict[str, Any]:
    return {"data": bench.pieces, "params": _DECODING}


def _translate(bench: Bench, checkpoint: Path, source: str, output: str) -> Process:
    config = bench.folder / "infer.yml"
    model = {} if checkpoint.is_dir() else {"model": SMALL.model}  # OpenNMT-tf stores no shape
    config.write_text(yaml.safe_dump(_decoding(bench) | model))
    files = ["--features_file", source, "--predictions_file", output]
    command = [*NMT, "infer", "--config", config.name, "--checkpoint_path", str(checkpoint)]
    return measure(command + files, bench.folder, **bench.environment)


def _bleu(bench: Bench, output: str, references: str) -> float:
    ids = {token: number for number, token in enumerate(bench.subwords.tokens())}
    texts = [
        bench.subwords.decode([ids[token] for token in line.split() if token in ids])
        for line in read_lines(bench.folder / output)
    ]
    return float(corpus_bleu(texts, [list(read_lines(bench.data / f"{references}.gz"))]).score)


def _draw(curves: dict[str, list[Point]]) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.2), layout="constrained")
    axes = figure.subplots()
    for name, points in curves.items():
        axes.plot([p.seconds / 60 for p in points], [p.bleu for p in points], "o-", label=name)
    axes.axhline(GOAL, color="grey", linestyle=":")
    axes.set(xlabel="Minutes from the command", ylabel="Validation BLEU", xlim=0)
    axes.legend(loc="lower right")
    PICTURE.parent.mkdir(exist_ok=True)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(PICTURE, metadata={"Date": None})
