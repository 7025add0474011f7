"""Each export gives what its checkpoint gives, or says why it cannot."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import nmt
from nmt.cli import main
from nmt.corpus.pairs import Pair
from nmt.errors import UserError
from nmt.inference.exporting import export
from nmt.inference.teacher import answers
from nmt.tokens.storage import codec_identity
from tests.interop.helpers import Opened
from tests.interop.hub_models import PAIRS, PREFIXES
from tests.support import ROOT, write_lines

LINES = [source for source, _ in PAIRS[:8]] + ["", "  A cat. ", " "]
SCORED = [Pair(*pair) for pair in (*PAIRS[:3], ("", "Ein Hund"), ("A dog", ""))]
ODD_NAME = "run [1] *?\\x"
# CTranslate2 gives the other tokens the probability of those that are never output.
SHARE = 0.05


def exported(ours, format, folder):
    export(ours.stored, ours.model, format, folder / ODD_NAME, ours.config, LINES)
    return nmt.load(folder / ODD_NAME)


def as_of_0_3(served, folder):
    """A copy without the files that release did not write."""
    new = shutil.ignore_patterns("nmt_export.json", "*.vocab.json")
    return shutil.copytree(served.path, folder / "old", ignore=new)


def printed(capsys, verb, path, *flags):
    assert main([verb, "--checkpoint_path", str(path), *flags]) == 0
    return [line.split(" ||| ") for line in capsys.readouterr().out.splitlines()]


@pytest.fixture(scope="module")
def ours(run):
    ours = Opened(run, {"beam_width": 2}, target_prefix="Ein")
    ours.config = ours.config.updated("train", maximum_features_length=30)
    ours.config = ours.config.updated("eval", scorers=("ter",), bleu_tokenize="char")
    ours.config = ours.config.updated("infer", n_best=2)
    return ours


@pytest.fixture(scope="module")
def checkpoint(ours, tmp_path_factory):
    return exported(ours, "checkpoint", tmp_path_factory.mktemp("out"))


@pytest.fixture(scope="module")
def ctranslate2(ours, tmp_path_factory):
    return exported(ours, "ctranslate2", tmp_path_factory.mktemp("out"))


@pytest.fixture(scope="module")
def saved_model(ours, tmp_path_factory):
    return exported(ours, "saved_model", tmp_path_factory.mktemp("out"))


@pytest.fixture(params=["ctranslate2", "saved_model"])
def served(request):
    return request.getfixturevalue(request.param)


def test_an_export_knows_its_settings_and_translates_as_its_checkpoint(ours, served, checkpoint):
    config, lines = served.config, [*LINES, "A dog runs. " * 20]
    assert served.step == 120 and codec_identity(served.opened.codec) == codec_identity(ours.codec)
    assert served.opened.settings["data"] == {"placeholders": "auto"}
    assert config.params == ours.config.params
    assert (config.eval.scorers, config.eval.bleu_tokenize) == (("ter",), "char")
    texts = served.translate(lines, batch_size=4)
    assert texts == checkpoint.translate(lines) and config.source_limit == 30
    assert texts[-1] == " ".join(served.translate(["A dog runs."]) * 20)
    assert texts[8] == texts[10] == "" and len(set(texts)) > 4
    assert served.translate([]) == [] and served.translate([""]) == [""]


def test_an_export_has_its_checkpoints_n_best_and_scores(served, checkpoint, tmp_path):
    source, outputs = write_lines(tmp_path / "in", LINES), []
    for model in (served, checkpoint):
        model.translate_file(source, tmp_path / "out", n_best=2, with_scores=True)
        outputs.append([line.split(" ||| ") for line in open(tmp_path / "out")])
    (scores, texts), (wanted_scores, wanted_texts) = (zip(*o, strict=True) for o in outputs)
    assert texts == wanted_texts and len(texts) == 2 * len(LINES)
    np.testing.assert_allclose(np.float32(scores), np.float32(wanted_scores), atol=SHARE)
    assert scores[16:18] == ("0.000000", "-inf")  # an empty line has one translation


def test_an_export_has_its_checkpoints_confidence_with_any_length_penalty(served, checkpoint):
    found = served.translate(LINES, details=True, n_best=1)
    for penalty in (0, 2):
        others = checkpoint.translate(LINES, details=True, n_best=1, length_penalty=penalty)
        same = [(a, b) for (a,), (b,) in zip(found, others, strict=True) if a.text == b.text]
        assert any(0 < a.confidence < 1 for a, _ in same)
        assert max(abs(a.confidence - b.confidence) for a, b in same) < 0.01


@pytest.mark.parametrize(
    "keys",
    [
        {"beam_width": 1},
        {"beam_width": 4, "length_penalty": 2},
        {"beam_width": 4, "length_penalty": 1, "length_normalization": True},
        {"beam_width": 1, "minimum_decoding_length": 11},
        {"beam_width": 1, "maximum_decoding_length": 2},
    ],
    ids=str,
)
def test_ctranslate2_follows_the_decoding_keys(ctranslate2, checkpoint, keys):
    found, wanted = (
        one.translate(LINES, details=True, **keys) for one in (ctranslate2, checkpoint)
    )
    texts = [best.text for (best,) in found]
    assert texts == [best.text for (best,) in wanted] != ctranslate2.translate(LINES)
    if "minimum_decoding_length" not in keys:  # it shares out the banned end's probability too
        scores = ([best.score for (best,) in results] for results in (found, wanted))
        np.testing.assert_allclose(*scores, atol=SHARE)


def test_ctranslate2_samples_and_takes_another_prefix(ctranslate2):
    hot = {"beam_width": 1, "sampling_topk": 0, "sampling_temperature": 5}
    (drawn,) = ctranslate2.translate(LINES[:1], details=True, n_best=9, **hot)
    assert len({one.text for one in drawn}) > 1
    assert -np.inf < drawn[-1].score < drawn[0].score
    greedy = ctranslate2.translate(LINES, details=True, beam_width=1)
    cold = hot | {"sampling_temperature": 1e-300}  # a sample's score is still the model's
    assert ctranslate2.translate(LINES, details=True, **cold) == greedy
    unprefixed = ctranslate2.translate(LINES, beam_width=1, target_prefix="")
    assert unprefixed != [best.text for (best,) in greedy]
    with pytest.warns(UserWarning, match="train.seed has no effect.*use the checkpoint"):
        ctranslate2.translate(LINES, seed=2, **hot)


def test_score_and_eval_take_a_ctranslate2_export(ctranslate2, checkpoint, tmp_path, capsys):
    sources, targets, _ = zip(*SCORED, strict=True)
    source = "--features_file", write_lines(tmp_path / "en", sources)
    target, outputs = write_lines(tmp_path / "de", targets), []
    for model in (ctranslate2, checkpoint):
        keys = "--set=score.with_token_level=true", "--set=score.with_alignments=hard"
        scored = printed(capsys, "score", model.path, *source, "--predictions_file", target, *keys)
        ((record,),) = printed(capsys, "eval", model.path, *source, "--labels_file", target)
        outputs.append((scored, json.loads(record)))
    (scored, record), (wanted_scored, wanted_record) = outputs
    assert record.keys() == wanted_record.keys() and record["ter"] == wanted_record["ter"]
    assert record["loss"] == pytest.approx(wanted_record["loss"], abs=0.02)
    for (total, text, losses, links), wanted in zip(scored, wanted_scored, strict=True):
        assert float(total) == pytest.approx(float(wanted[0]), rel=SHARE)
        assert (text, len(losses.split()), links) == (wanted[1], len(wanted[2].split()), wanted[3])


def test_an_export_scores_a_token_that_it_never_writes(ctranslate2, checkpoint):
    losses = []
    for model in (ctranslate2, checkpoint):
        pipeline = model.opened.pipeline()
        pairs = [([5], [token, 6]) for token in pipeline.codec.target.never_output]
        losses.append(pipeline.engine.token_losses(pairs, pipeline.codec, pipeline.config.score))
    assert len(losses[0]) > 0
    np.testing.assert_allclose(*losses, rtol=SHARE)


def test_what_a_saved_model_cannot_do_is_refused_by_name(saved_model, tmp_path, capsys):
    for keys, names in (
        ({"beam_width": 3, "n_best": 3}, "params.beam_width, infer.n_best"),
        (
            {"target_prefix": "", "with_alignments": "hard"},
            "data.target_prefix, infer.with_alignments",
        ),
    ):
        with pytest.raises(UserError, match=f"^{names}: cannot change.*export it again"):
            saved_model.translate(LINES, details=True, **keys)
    text, output = (
        write_lines(tmp_path / "in", ["A dog"]),
        write_lines(tmp_path / "out", ["earlier"]),
    )
    flags = ["--features_file", text, "--predictions_file", text, "--output_file", output]
    flags += ["--set", "score.with_alignments=hard"]
    assert main(["score", "--checkpoint_path", str(saved_model.path), *flags]) == 2
    assert "aligns only its own" in capsys.readouterr().err and open(output).read() == "earlier\n"


def test_a_saved_model_scores_and_places_tags_as_its_checkpoint(saved_model, checkpoint):
    scores = [model.score(LINES, LINES[::-1]) for model in (saved_model, checkpoint)]
    np.testing.assert_allclose(*scores, rtol=1e-4)
    tagged = ["The <b>old king</b> sees the small dog."]
    assert saved_model.translate(tagged) == checkpoint.translate(tagged)


def test_no_output_replaces_a_part_of_the_export(served, tmp_path):
    model = nmt.load(shutil.copytree(served.path, tmp_path / "copy"))
    source = write_lines(tmp_path / "in", ["A dog"])
    for part in filter(Path.is_file, model.path.rglob("*")):
        with pytest.raises(UserError, match="would be lost"):
            model.translate_file(source, part)
    (tmp_path / "link").symlink_to(model.path)
    for folder in (model.path, tmp_path / "link"):
        with pytest.raises(UserError, match="is inside the export"):
            model.translate_file(source, folder / "out.de")


def test_flags_that_an_export_cannot_follow_are_named(ctranslate2, tmp_path, capsys):
    flags = ["--features_file", write_lines(tmp_path / "in", ["A dog"])]
    flags += ["--checkpoint_path", str(ctranslate2.path), "--intra_op_parallelism_threads", "1"]
    assert main(["infer", *flags]) == 0 and "no effect on an export" in capsys.readouterr().err


def test_an_export_is_no_model_to_convert(ctranslate2, tmp_path, capsys):
    assert main(["import", str(ctranslate2.path), "--output_dir", str(tmp_path)]) == 2
    assert "is an export, which only translates and scores" in capsys.readouterr().err


@pytest.mark.parametrize(
    "name",
    ["ours", "nllb", *(pytest.param(n, marks=pytest.mark.slow) for n in ("marian-apart", "mt5"))],
)
def test_ctranslate2_scores_as_the_checkpoint_and_opens_from_0_3(request, tmp_path, name):
    if name == "ours":
        ours, served = map(request.getfixturevalue, ("ours", "ctranslate2"))
    else:
        ours = Opened(request.getfixturevalue("hub_folder")(name), **PREFIXES[name])
        served = exported(ours, "ctranslate2", tmp_path)
    own, share = ours.pipeline(), SHARE if ours.codec.target.never_output else 0
    texts, losses = own.best_texts(LINES), own.token_losses(SCORED)
    alignments = own.alignments(SCORED, "soft")
    for model in (served, nmt.load(as_of_0_3(served, tmp_path))):
        pipeline = replace(model.opened.pipeline(), config=ours.config)
        assert pipeline.best_texts(LINES) == texts
        for found, wanted in zip(pipeline.token_losses(SCORED), losses, strict=True):
            np.testing.assert_allclose(found, wanted - share / 2, rtol=0, atol=share / 2 + 1e-4)
        for found, wanted in zip(pipeline.alignments(SCORED, "soft"), alignments, strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-4)


def test_a_saved_model_of_0_3_opens_if_it_lists_its_vocabulary(saved_model, tmp_path):
    old = as_of_0_3(saved_model, tmp_path)
    with pytest.warns(UserWarning, match="does not record how"):
        assert nmt.load(old).translate(LINES) == saved_model.translate(LINES)
    usage = old / "assets.extra/tokenization.json"  # as for a Hugging Face family
    usage.write_text(json.dumps(json.loads(usage.read_text()) | {"source": {"model": "a.spm"}}))
    with pytest.raises(UserError, match="does not list its vocabulary.*export it again"):
        nmt.load(old)


@pytest.mark.parametrize(
    ("pattern", "content", "message"),
    [
        ("nmt_export.json", "{}", "damaged; export it again"),
        ("nmt_export.json", '{"format": 2}', "upgrade nmt"),
        ("subwords.model", "x", "not a SentencePiece model.*export it again"),
        ("*model.[bp][ib]*", "x", "cannot load.*copy it again"),
    ],
)
def test_a_damaged_export_is_refused(served, tmp_path, pattern, content, message):
    next(shutil.copytree(served.path, tmp_path / "copy").rglob(pattern)).write_text(content)
    with pytest.raises(UserError, match=message):
        nmt.load(tmp_path / "copy")


def test_ctranslate2_needs_no_tensorflow_and_loads_once(ctranslate2, tmp_path):
    script = """
import sys
sys.modules["torch"] = sys.modules["transformers"] = None  # its converters would take seconds
import nmt
from nmt.cli import main
folder, text = sys.argv[1:]
for verb in ["infer"], ["score", "--predictions_file", text], ["eval", "--labels_file", text]:
    assert main([*verb, "--checkpoint_path", folder, "--features_file", text]) == 0
model = nmt.load(folder)
(model.path / "model.bin").unlink()
assert model.translate(["A cat."], beam_width=1) and model.evaluate(["A cat."], ["Eine Katze."])
assert "tensorflow" not in sys.modules
"""
    copy, text = (
        shutil.copytree(ctranslate2.path, tmp_path / "copy"),
        write_lines(tmp_path / "in", ["A cat."]),
    )
    subprocess.run([sys.executable, "-c", script, copy, text], cwd=ROOT, check=True)


def test_a_teacher_draws_by_each_lines_number_in_the_corpus(checkpoint, monkeypatch):
    keys = {"beam_width": 1, "sampling_topk": 0, "sampling_temperature": 3}
    chunks = [{"lines": LINES[:1] * 2, "first_line": number} for number in (1, 3)]
    monkeypatch.setattr(sys, "stdin", map(json.dumps, chunks))
    found = answers({"model": str(checkpoint.path), "keywords": keys})
    texts = [text for answer in found for text in answer["texts"]]
    assert texts == checkpoint.translate(LINES[:1] * 4, **keys) and len(set(texts)) == 4


@pytest.mark.parametrize("keys", [{"train.precision": "bfloat16"}, {"train.memory_budget": "3GB"}])
def test_an_export_names_the_keys_that_only_a_checkpoint_follows(run, keys):
    with pytest.warns(UserWarning, match=f"{next(iter(keys))} has no effect on an export"):
        nmt.load(run / "export/120", keys)


def test_a_teacher_runs_as_it_is_named_whatever_is_installed(checkpoint, monkeypatch):
    monkeypatch.setattr("ctranslate2.Translator", None)
    monkeypatch.setattr(sys, "stdin", [json.dumps({"lines": LINES, "first_line": 1})])
    (answer,) = answers({"model": str(checkpoint.path), "keywords": {}})
    assert answer["texts"] == checkpoint.translate(LINES)
