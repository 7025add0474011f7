"""Names are planted wherever a run could pick them up, and all of each export is searched."""

import json
import os
import shutil
import socket
import sys
import tempfile
from dataclasses import replace

import pytest
import sentencepiece
from sentencepiece import sentencepiece_model_pb2

from nmt.cli import main
from nmt.inference.exporting import export
from nmt.tokens.markup.terms import Glossary
from tests.interop.helpers import Opened
from tests.support import ROOT, make_plan, train_eagerly, write_config, write_corpus

NAME = "kowalczyk"


@pytest.fixture
def home(tmp_path, monkeypatch):
    (home := tmp_path / NAME).mkdir()
    for variable in ("USER", "LOGNAME", "HOSTNAME"):
        monkeypatch.setenv(variable, NAME)
    monkeypatch.setattr(tempfile, "tempdir", str(home))
    return home


def field(number, content):
    """A short field of a protocol buffer."""
    return bytes([number << 3 | 2, len(content)]) + content


def leaks(folder):
    names = [NAME, str(ROOT), sys.prefix, os.path.expanduser("~") + "/"]
    if len(host := socket.gethostname()) > 7 and host != "localhost":  # or weights might spell it
        names.append(host)
    files = [file for file in folder.rglob("*") if file.is_file()]
    assert files
    return [(f.name, name) for f in files for name in names if name.encode() in f.read_bytes()]


@pytest.mark.parametrize(
    "format", ["ctranslate2", "checkpoint", pytest.param("saved_model", marks=pytest.mark.slow)]
)
def test_no_export_of_a_run_names_its_files(home, format, capsys):
    sentencepiece.SentencePieceTrainer.train(
        input=write_corpus(home) / "train.de",
        model_prefix=home / "own",
        model_type="bpe",
        vocab_size=80,
        minloglevel=2,
    )
    with open(home / "own.model", "ab") as model:  # a sentence, as `self_test_sample_size` keeps it
        pieces = sentencepiece.SentencePieceProcessor(model.name).encode(NAME, out_type=str)
        sample = field(1, NAME.encode()) + field(2, " ".join(pieces).encode())
        model.write(field(4, field(1, sample)))
    data = {"subwords": {"vocab_size": None, "model": f"{home}/own.model"}}
    sections = {"data": data | {"cache_dir": f"{home}/cache"}, "train": {"max_step": 1}}
    during = {"export_on_best": "loss", "export_format": format, "scorers": []}
    assert train_eagerly(home, home, with_eval=True, eval=during, **sections) == 0
    assert leaks(home / "run/export/1") == []
    if format != "checkpoint":  # `export` and training write these in one way
        return
    flags = ["--format", format, "--output_dir", f"{home}/out"]
    assert main(["export", "--model_dir", f"{home}/run", *flags]) == 0
    assert leaks(home / "out") == [] and "own shape and vocabulary" not in capsys.readouterr().err
    # The cleaned model still counts as the one that the config names.
    make_plan(write_config(home / "next", home, data=data, train={"init_from": f"{home}/out"}))


@pytest.mark.parametrize("format", ["ctranslate2", "checkpoint", "huggingface"])
def test_no_export_names_the_files_of_its_starting_model(home, hub_folder, format):
    source = shutil.copytree(hub_folder("marian-apart"), home / "start")
    planted = {"config.json": "_name_or_path", "tokenizer_config.json": "source_spm"}
    for name, key in planted.items():
        keys = json.loads((source / name).read_text())
        (source / name).write_text(json.dumps(keys | {key: str(source)}))
    for file in source.glob("*.spm"):
        proto = sentencepiece_model_pb2.ModelProto.FromString(file.read_bytes())
        proto.trainer_spec.input.append(f"{home}/corpus.txt")
        proto.normalizer_spec.normalization_rule_tsv = f"{home}/rules.tsv"
        file.write_bytes(proto.SerializeToString())
    ours = Opened(source)
    ours.stored.hub_name = f"{NAME}/model@0a1b"
    export(ours.stored, ours.model, format, home / "out", ours.config, ["A dog runs."])
    assert leaks(home / "out") == []


@pytest.mark.parametrize("weight", [0, 1])
def test_an_export_has_a_lexicon_only_if_asked_and_says_so(run, tmp_path, weight, capsys):
    """Release 0.4.0 stored lexicons with copied words."""
    ours = Opened(run, {"beam_width": 2, "lexicon_weight": weight})
    lexicon = Glossary([(NAME, NAME), ("folder", "ordner")])
    ours.stored.codec = replace(ours.codec, lexicons={"": lexicon})
    export(ours.stored, ours.model, "checkpoint", tmp_path / "out", ours.config, [])
    assert leaks(tmp_path / "out") == []
    assert (tmp_path / "out/lexicons.json").exists() == bool(weight)
    assert ("holds a lexicon, with 1 word" in capsys.readouterr().err) == bool(weight)
