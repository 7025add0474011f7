"""Whole recipes. Run them with `tools/test -m slow`."""

import json
import re
import subprocess
import sys
from textwrap import dedent

import pytest
import sacrebleu
import yaml
from libretranslatepy import LibreTranslateAPI

from nmt.text import read_lines
from tests.support import COMMAND, ROOT, run, write_lines
from tools.configs import with_keys
from tools.demo_corpus import sentence_pairs
from tools.server import running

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


def test_the_manual_leads_from_a_memory_to_a_served_and_compared_model(tmp_path):
    page = (ROOT / "docs/fine-tuning.md").read_text().split("\n## ")[1]
    blocks = [(kind, dedent(text)) for kind, text in re.findall(r"(?s)```(\w+)\n(.*?) *```", page)]
    units = (
        f'<tu><tuv xml:lang="en"><seg>{source} %(n)s</seg></tuv>'
        f'<tuv xml:lang="de"><seg>Öffne: {target} %(n)s</seg></tuv></tu>'
        for source, target in sentence_pairs(220)
    )
    (tmp_path / "memory.tmx").write_text(f"<tmx><body>{''.join(units)}</body></tmx>")
    (tmp_path / "terms.csv").write_text("en,de\ndog,Hund\n")
    (tmp_path / "de.po").write_text('msgid "Cannot open %s."\nmsgstr ""\n')
    brief = {
        "train": {"max_step": 4},
        "data": {"hold_out": 6},
        "params": {"maximum_decoding_length": 20},
    }
    (tmp_path / "run.yml").write_text(
        yaml.safe_dump(with_keys(yaml.safe_load(blocks[0][1]), brief))
    )
    shells = {"sh": ["bash", "-ec"], "python": [sys.executable, "-c"]}
    *_, compared, translated, _ = (
        subprocess.check_output([*shells[kind], text], cwd=tmp_path, text=True)
        for kind, text in blocks[1:-1]
    )
    assert json.loads(compared.splitlines()[1])["placeholders"] == 100 and "%(name)s" in translated
    assert "served" in (tmp_path / "comparison.html").read_text()
    assert (tmp_path / "de.new.po").read_text().count("%s") == 2
    with running(blocks[-1][1].split(), tmp_path / "serve.log", cwd=tmp_path) as server:
        served = LibreTranslateAPI(server.url).translate("Cannot open %(name)s.", "en", "de")
    assert str([served]) == translated.strip()


def test_a_memory_budget_holds_through_training_and_a_long_evaluation(tmp_path, multi30k):
    """An untrained model's beams run to the length limit."""
    data = {"train_features_file": "train.en.gz", "train_labels_file": "train.de.gz"}
    for key, name in (("eval_features_file", "val.en"), ("eval_labels_file", "val.de")):
        data[key] = write_lines(tmp_path / name, list(read_lines(multi30k / f"{name}.gz"))[:16])
    train = {"max_step": 2, "effective_batch_size": 4096}
    config = tmp_path / "run.yml"
    config.write_text(yaml.safe_dump({"model_dir": str(tmp_path), "data": data, "train": train}))
    command = [*COMMAND, "train", "--config", ROOT / "config/small-gpu.yml", config]
    # A child's peak starts at its parent's size, and ours may be large by now.
    script = "import sys; from tools.benchmarks.measure import *; "
    script += "print(measure(sys.argv[2:], sys.argv[1]).peak)"
    peak = subprocess.check_output([sys.executable, "-c", script, multi30k, *command], cwd=ROOT)
    assert 1e9 < int(peak) < 3e9
