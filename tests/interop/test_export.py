import json
import resource
from pathlib import Path

import numpy as np
import pytest
import sentencepiece

import nmt
from nmt.checkpoints.checkpoint import Checkpoint
from nmt.checkpoints.stored_model import ModelInMemory
from nmt.cli import main
from nmt.errors import RunError
from nmt.inference.exporting import export
from nmt.interop import to_ctranslate2
from nmt.tokens.subwords import learn_subwords
from tests.interop.helpers import Opened
from tests.interop.hub_models import PAIRS, PREFIXES, SOURCES
from tests.support import weights_of, write_lines

LINES = [source for source, _ in PAIRS[:20]]


def command(verb, run, output, *flags):
    return main([verb, "--model_dir", str(run), "--output_dir", str(output), *map(str, flags)])


def test_the_last_best_evaluations_are_exported(run):
    assert sorted(path.name for path in (run / "export").iterdir()) == ["120", "80"]
    assert (run / "export/120/subwords.model").exists()


def test_ctranslate2_serves_the_export_as_its_own_docs_show(run, tmp_path):
    import ctranslate2

    assert command("export", run, tmp_path / "ct2", "--format", "ctranslate2") == 0
    pieces = sentencepiece.SentencePieceProcessor(str(tmp_path / "ct2/subwords.model"))
    results = ctranslate2.Translator(str(tmp_path / "ct2")).translate_batch(
        pieces.encode(LINES, out_type=str), beam_size=1, max_decoding_length=12
    )
    ours = Opened(run)
    expected = [ours.codec.target.decode(ids) for ids in ours.search(LINES)]
    assert [pieces.decode(result.hypotheses[0]) for result in results] == expected
    assert (run / "export/120/model.bin").stat().st_size < (
        tmp_path / "ct2/model.bin"
    ).stat().st_size


def test_a_wrong_export_is_discarded(run, tmp_path, monkeypatch, capsys):
    write = to_ctranslate2.write

    def write_with_wrong_signs(model, *others):
        weights = {n: -w if "ffn/inner" in n else w for n, w in model.weights().items()}
        write(ModelInMemory(model.path, model.architecture, model.codec, weights), *others)

    monkeypatch.setattr(to_ctranslate2, "write", write_with_wrong_signs)
    assert command("export", run, tmp_path / "ct2", "--format", "ctranslate2") == 1
    assert "discarded" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("format", ["saved_model", "ctranslate2", "huggingface", "checkpoint"])
def test_a_full_disk_leaves_nothing_and_is_named(hub_folder, tmp_path, format):
    """A limit on file size makes the system refuse the write, as a full disk does."""
    ours, limits = Opened(hub_folder("marian-apart")), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(RunError, match="discarded: cannot write .*out: .*File too large"):
            export(ours.stored, ours.model, format, tmp_path / "out", ours.config, LINES)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("penalty", [pytest.param(0, marks=pytest.mark.slow), 1])
def test_a_saved_model_searches_as_we_do(run, tmp_path, penalty):
    params = {"beam_width": 3, "length_penalty": penalty, "minimum_decoding_length": 3}
    params["length_normalization"] = bool(penalty)
    ours = Opened(run, params, target_prefix="Ein")
    keys = {"n_best": 2, "with_alignments": "soft"}
    ours.config = ours.config.updated("infer", **keys)
    export(ours.stored, ours.model, "saved_model", tmp_path / "out", ours.config, LINES)
    served = nmt.load(tmp_path / "out").translate(LINES, details=True, **keys)
    expected = ours.pipeline().translate(LINES)
    for found, wanted in zip(sum(served, []), sum(expected, []), strict=True):
        assert (found.text, found.score) == (wanted.text, pytest.approx(wanted.score, abs=1e-4))
        np.testing.assert_allclose(found.alignment, wanted.alignment, atol=1e-4)


@pytest.mark.slow
def test_a_pretrained_family_exports_as_a_saved_model(hub_folder, tmp_path, capsys):
    (tmp_path / "run.yml").write_text(
        json.dumps({"data": PREFIXES["mt5"], "params": {"maximum_decoding_length": 8}})
    )
    flags = ["--config", tmp_path / "run.yml", "--checkpoint_path", hub_folder("mt5")]
    assert command("export", "none", tmp_path / "saved", *flags) == 0
    assert "3 of 3 translations equal" in capsys.readouterr().err
    assert (tmp_path / "saved/assets.extra/spiece.model").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--format huggingface", "models that came from there"),
        ("--format tflite", "choose from ctranslate2"),
        ("--quantization int8", "needs --format ctranslate2"),
    ],
)
def test_an_impossible_export_is_refused(run, tmp_path, capsys, flags, message):
    assert command("export", run, tmp_path / "out", *flags.split()) == 2
    assert message in capsys.readouterr().err


def test_added_tokens_leave_old_translations_alone(run, tmp_path):
    assert (
        command("update_vocab", run, tmp_path / "new", "--add_tokens", "<2fr>", "Kubernetes") == 0
    )
    old, new = Opened(run), Opened(tmp_path / "new")
    assert new.codec.target.tokens() == [*old.codec.target.tokens(), "<2fr>", "Kubernetes"]
    assert new.codec.source.encode(["Kubernetes"])[0][-1] == new.codec.source.size - 1
    assert set(weights_of(tmp_path / "new")) == set(weights_of(run / "ckpt-120"))  # still tied
    assert new.search(LINES) == old.search(LINES)


def test_rows_follow_their_tokens_into_new_subwords(run, tmp_path):
    (tmp_path / "new.model").write_bytes(learn_subwords(SOURCES + ["Un chat noir."] * 9, 340))
    assert (
        command("update_vocab", run, tmp_path / "new", "--src_vocab", tmp_path / "new.model") == 0
    )
    rows = []
    for model in (Checkpoint(run / "ckpt-120"), Checkpoint(tmp_path / "new")):
        weights = model.weights()
        both = np.c_[weights["embeddings/shared"], weights["decoder/output/bias"]]
        rows.append(dict(zip(model.codec.target.tokens(), both, strict=True)))
    kept = rows[0].keys() & rows[1].keys()
    assert "\u2581chat" in rows[1].keys() - kept and len(kept) > 260
    for token in kept:
        np.testing.assert_array_equal(rows[1][token], rows[0][token])


def test_a_reordered_word_vocabulary_translates_the_same(tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).with_name("opennmt-tf") / "plain")
    tokens = Path("vocab.txt").read_text().splitlines()
    vocabulary = write_lines(tmp_path / "vocab", [*tokens[:3], "Neu", *tokens[:2:-1]])
    flags = ["--config", "run.yml", "--tgt_vocab", vocabulary]
    assert command("update_vocab", "run", tmp_path / "new", *flags) == 0
    new = Opened(tmp_path / "new", {"maximum_decoding_length": 30})
    found = new.search(Path("test.en").read_text().splitlines())
    assert list(map(new.codec.target.decode, found)) == Path("greedy.de").read_text().splitlines()
