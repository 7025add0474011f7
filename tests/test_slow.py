"""Whole recipes and a real installation. Run them with `tools/test -m slow`."""

import subprocess
import sys
from pathlib import Path

import pytest
import sacrebleu
import yaml

from nmt.text import read_lines
from tests.support import COMMAND, ROOT, run, write_config, write_lines
from tools.benchmarks.measure import measure

pytestmark = pytest.mark.slow


def test_the_multi30k_recipe_reaches_bleu_31(tmp_path, multi30k):
    flags = (
        "--config",
        ROOT / "config/multi30k.yml",
        "--data_dir",
        multi30k,
        "--model_dir",
        tmp_path,
    )
    assert run("train", *flags).returncode == 0
    output = run("infer", *flags, "--features_file", multi30k / "test_2016_flickr.en.gz").stdout
    references = list(read_lines(multi30k / "test_2016_flickr.de.gz"))
    assert sacrebleu.corpus_bleu(output.splitlines(), [references]).score >= 31


def test_an_installation_from_git_trains_outside_the_checkout(tmp_path, corpus):
    """pip builds a wheel of the last commit. Its dependencies come from this environment."""
    target = tmp_path / "site"
    install = ["pip", "install", "--quiet", "--no-deps", "--target", target, f"git+{ROOT.as_uri()}"]
    subprocess.run([sys.executable, "-m", *install], check=True)
    options = {"cwd": tmp_path, "env": {"PYTHONPATH": str(target), "NMT_CACHE_DIR": "cache"}}
    location = subprocess.check_output(
        [sys.executable, "-c", "import nmt; print(nmt.__file__)"], **options
    )
    assert Path(location.decode().strip()).is_relative_to(target)
    subprocess.run(
        [target / "bin/nmt-main", "train", "--config", write_config(tmp_path, corpus)],
        check=True,
        **options,
    )
    assert (tmp_path / "run/ckpt-4/model.safetensors").exists()


def test_a_memory_budget_holds_through_training_and_a_long_evaluation(tmp_path, multi30k):
    """An untrained model's beams run to the length limit."""
    data = {"train_features_file": "train.en.gz", "train_labels_file": "train.de.gz"}
    for key, name in (("eval_features_file", "val.en"), ("eval_labels_file", "val.de")):
        data[key] = write_lines(tmp_path / name, list(read_lines(multi30k / f"{name}.gz"))[:16])
    train = {"max_step": 2, "effective_batch_size": 4096}
    config = tmp_path / "run.yml"
    config.write_text(yaml.safe_dump({"model_dir": str(tmp_path), "data": data, "train": train}))
    command = [*COMMAND, "train", "--config", ROOT / "config/small-gpu.yml", config]
    assert measure(command, multi30k).peak < 3e9
