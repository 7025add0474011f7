"""A tiny run, and ways to start it and look at what it left."""

import json
import subprocess
import sys
from pathlib import Path

import yaml
from safetensors.numpy import load_file

from nmt.cli import main
from nmt.config.resolver import Reading, resolve, users_layers
from nmt.planning.planner import plan_run
from tools.configs import with_keys
from tools.demo_corpus import sentence_pairs

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "nmt"]


def write_lines(path, lines):
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())
    return str(path)


def write_corpus(folder):
    pairs = sentence_pairs(312)
    for name, part in (("train", pairs[:300]), ("val", pairs[300:])):
        for side, language in enumerate(("en", "de")):
            write_lines(folder / f"{name}.{language}", [pair[side] for pair in part])
    return folder


def write_tuning_start(folder, corpus):
    """Writes the model `start` with a new token, and a corpus of few pieces that has it once."""
    assert train_eagerly(folder, corpus, train={"max_step": 1}) == 0
    flags = ["--checkpoint_path", f"{folder}/run", "--output_dir", f"{folder}/start"]
    assert main(["update_vocab", *flags, "--add_tokens", "ж"]) == 0
    pairs = [*sentence_pairs(39), ("The dog sees ж.", "Der Hund sieht ж.")]
    for name, part in (("train", pairs), ("val", sentence_pairs(312)[308:])):
        for side, language in enumerate(("en", "de")):
            write_lines(folder / f"{name}.{language}", [pair[side] for pair in part])
    return folder


def long_tailed_corpus(folder):
    """400 pairs that need three shapes of row. Returns the rest of their `data` section."""
    lengths = [240 if n % 200 == 7 else 100 + n % 23 if n % 20 == 3 else 0 for n in range(400)]
    for language, step in (("en", 7), ("de", 11)):
        lines = (
            " ".join(str((n + place * step) % 41) for place in range(length or 3 + n * step % 17))
            for n, length in enumerate(lengths)
        )
        write_lines(folder / f"train.{language}", lines)
    return {"subwords": None, "vocabulary_size": 99}


def write_config(folder, corpus, with_eval=False, **sections):
    """The config of a run in `folder`/run, with `sections` merged over it."""
    data = {"train_features_file": f"{corpus}/train.en", "train_labels_file": f"{corpus}/train.de"}
    if with_eval:
        data |= {"eval_features_file": f"{corpus}/val.en", "eval_labels_file": f"{corpus}/val.de"}
    shape = {"num_layers": 1, "num_units": 16, "num_heads": 2, "ffn_inner_dim": 32}
    config = {
        "model_dir": f"{folder}/run",
        "model": shape | {"share_embeddings": "all"},
        "data": data | {"subwords": {"vocab_size": 500}},
        "params": {"optimizer": "Adam", "learning_rate": 0.01, "maximum_decoding_length": 20},
        "train": {"batch_type": "tokens", "effective_batch_size": 256, "max_step": 4},
    }
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "run.yml"
    path.write_text(yaml.safe_dump(with_keys(config, sections)))
    return str(path)


def load_config(files, overrides=None, **reading):
    """What the user wrote, without the defaults of any run."""
    return resolve(users_layers(files, overrides), Reading(**reading)).final()


def make_plan(config, resumed=None, overrides=None):
    return plan_run(resolve(users_layers(config, overrides)), resumed)


def plan_of(folder, corpus, **sections):
    return make_plan(write_config(folder, corpus, **sections))


def train(folder, corpus, *flags, **sections):
    """Trains in this process, and returns the exit status."""
    return main(["train", "--config", write_config(folder, corpus, **sections), *flags])


def train_eagerly(folder, corpus, *flags, **sections):
    """For tests of what surrounds the step: a few updates take less time than compiling them."""
    import tensorflow as tf

    try:
        return train(folder, corpus, "--eager_execution", *flags, **sections)
    finally:
        tf.config.run_functions_eagerly(False)


def run(*arguments, **options):
    """Runs the command line as a process of its own."""
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )


def weights_of(checkpoint):
    return load_file(Path(checkpoint, "model.safetensors"))


def records(run_folder):
    return [json.loads(line) for line in Path(run_folder, "metrics.jsonl").read_text().splitlines()]
