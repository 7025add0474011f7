"""Trains and translates with Eole."""

from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import yaml

from tools.benchmarks.bench import Bench, Shape
from tools.benchmarks.measure import Process, measure
from tools.benchmarks.peers import eole_command
from tools.configs import with_keys


def train(
    bench: Bench,
    shape: Shape,
    steps: int,
    tokens: int,
    tuning: dict[str, str],
    keys: dict[str, Any],
) -> tuple[Process, Path]:
    """`keys` go over the speed suites' config. Also returns the folder of its checkpoints."""
    run, pieces = Path(mkdtemp(dir=bench.folder)), bench.tokens
    (run / "vocab").write_text("".join(f"{piece}\t1\n" for piece in pieces[3:]), encoding="utf-8")
    files = dict(zip(("path_src", "path_tgt"), bench.files, strict=True))
    config = {
        "src_vocab": str(run / "vocab"),
        "share_vocab": True,
        "src_vocab_size": len(pieces),
        "report_every": 1,
        "data": {"multi30k": files},
        "model": {
            "architecture": "transformer",
            "layers": shape.num_layers,
            "heads": shape.num_heads,
            "hidden_size": shape.num_units,
            "transformer_ff": shape.ffn_inner_dim,
            "share_embeddings": True,
            "share_decoder_embeddings": True,
            "embeddings": {
                "word_vec_size": shape.num_units,
                "position_encoding_type": "SinusoidalConcat",
            },
        },
        "training": {
            "model_path": str(run / "model"),
            "train_steps": steps,
            "batch_type": "tokens",
            "batch_size": tokens,
            "normalization": "tokens",
            "bucket_size": 29000,
            "num_workers": 0,
            "optim": "adam",
            "learning_rate": 2.0,
            "decay_method": "noam",
            "label_smoothing": 0.1,
            "dropout": [0.1],
            "attention_dropout": [0.0],
            "compute_dtype": "fp32",
            "self_attn_backend": "pytorch",
            "param_init_method": "xavier_uniform",
        },
    }
    (run / "run.yml").write_text(yaml.safe_dump(with_keys(config, keys)))
    command: list[str | Path] = [eole_command(), "train", "-config", run / "run.yml"]
    return measure(command, bench.folder, **tuning), run / "model"


def translate(bench: Bench, checkpoint: Path, source: str, output: str) -> None:
    """With the race's beam and length penalty."""
    flags = f"""
        -model_path {checkpoint} -src {source} -output {output} -beam_size 4 -length_penalty wu
        -alpha 1 -max_length 100 -batch_size 64 -self_attn_backend pytorch -compute_dtype fp32
    """
    measure([eole_command(), "predict", *flags.split()], bench.folder)
