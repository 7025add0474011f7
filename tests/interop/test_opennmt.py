import shutil
from pathlib import Path

import pytest

from nmt.cli import main
from nmt.inference.searching import Searcher
from tests.interop import train_with_opennmt
from tests.interop.helpers import Opened

TRAINED = Path(__file__).with_name("opennmt-tf")


def assert_imports_with_the_same_translations(folder, monkeypatch):
    monkeypatch.chdir(folder)
    assert main("import run --config run.yml --output_dir ours".split()) == 0
    infer = "infer --checkpoint_path ours --features_file test.en --predictions_file ours.de"
    assert main(infer.split()) == 0
    assert Path("ours.de").read_text() == Path("greedy.de").read_text()


@pytest.fixture
def copy_of(tmp_path):
    return lambda name: shutil.copytree(TRAINED / name, tmp_path / name)


@pytest.mark.parametrize("name", train_with_opennmt.RUNS)
def test_a_stored_checkpoint_translates_alike_and_exports(copy_of, monkeypatch, capsys, name):
    assert_imports_with_the_same_translations(copy_of(name), monkeypatch)
    export = "export --checkpoint_path run --config run.yml --format ctranslate2 --output_dir ct2"
    assert main(export.split()) == 0
    assert "3 of 3 translations equal" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("name", train_with_opennmt.RUNS)
def test_a_freshly_trained_checkpoint_translates_alike(tmp_path, monkeypatch, name):
    """At the first try. OpenNMT-tf makes no second, which so small a model may need."""
    monkeypatch.setattr(Searcher, "fault", lambda *_: None)
    assert_imports_with_the_same_translations(train_with_opennmt.train(tmp_path, name), monkeypatch)


def test_a_folder_may_have_brackets_in_its_name(copy_of, monkeypatch):
    monkeypatch.chdir(copy_of("plain"))
    Path("run").rename("run [1]")
    assert main(["import", "run [1]", "--config", "run.yml", "--output_dir", "ours"]) == 0


def test_what_the_checkpoint_does_not_tell_is_asked_for(copy_of, monkeypatch, capsys):
    monkeypatch.chdir(copy_of("plain"))
    command = "import run/ckpt-300 --output_dir ours".split()
    assert main(command) == 2
    assert "holds no vocabulary" in capsys.readouterr().err
    command += ["--config", "run.yml"]
    assert main([*command, "--model_type", "TransformerModern"]) == 2
    assert "no rotary positions" in capsys.readouterr().err
    Path("run/model_description.py").unlink()
    assert main(command) == 2
    assert "do not tell model.num_heads" in capsys.readouterr().err
    Path("run/model_description.py").write_text('get_model_from_catalog("TransformerTiny")')
    assert main(command) == 0
    assert Opened("ours").stored.architecture.num_heads == 2
    assert main(command) == 2
    assert "would be lost" in capsys.readouterr().err
    shutil.rmtree("ours")
    Path("vocab.txt").write_text(Path("vocab.txt").read_text() + "more\n")
    assert main(command) == 2
    assert "has shape [307, 16], not [308, 16]" in capsys.readouterr().err


def test_heads_that_are_given_by_position_are_found(copy_of, monkeypatch):
    monkeypatch.chdir(copy_of("plain"))
    description = Path("run/model_description.py")
    text = description.read_text()
    for name in ("num_layers", "num_units", "num_heads"):
        text = text.replace(f"{name}=", "")
    description.write_text(text)
    assert main("import run --config run.yml --output_dir ours".split()) == 0
    assert Opened("ours").stored.architecture.num_heads == 2
