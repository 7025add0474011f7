import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import nmt
from nmt.cli import main
from nmt.config.schema import RunConfig
from nmt.corpus.pairs import Pair
from nmt.errors import UserError
from nmt.inference.batching import Batcher
from nmt.inference.served import open_export
from nmt.inference.translator import Translator
from nmt.interop.export import export
from tests.interop.helpers import Opened
from tests.interop.hub_models import PAIRS, PREFIXES
from tests.support import ROOT

LINES = [source for source, _ in PAIRS[:8]] + ["", "  A cat. ", " "]
SCORED = [Pair(*pair) for pair in (*PAIRS[:3], ("", "Ein Hund"), ("A dog", ""))]
ODD_NAME = "run [1] *?\\x"


def exported(ours, format, folder):
    export(ours.stored, ours.model, format, folder / ODD_NAME, ours.config, LINES)
    return open_export(folder / ODD_NAME)


def checkpoints_texts(ours, config, lines=LINES):
    found = Translator(ours.model, ours.codec, config).translate(
        lines, Batcher(config.infer, 2**40)
    )
    return [best.text for (best,) in found]


def as_of_0_3(served, folder):
    """A copy without the files that release did not write."""
    new = shutil.ignore_patterns("nmt_export.json", "*.vocab.json")
    return shutil.copytree(served.path, folder / "old", ignore=new)


@pytest.fixture(scope="module")
def ours(run):
    ours = Opened(run, {"beam_width": 2}, target_prefix="Ein")
    ours.config = ours.config.updated("train", maximum_features_length=30)
    ours.config = ours.config.updated("eval", scorers=("ter",), bleu_tokenize="char")
    return ours


@pytest.fixture(scope="module")
def exports(ours, tmp_path_factory):
    formats = "ctranslate2", "saved_model"
    return {format: exported(ours, format, tmp_path_factory.mktemp("out")) for format in formats}


@pytest.fixture(params=["ctranslate2", "saved_model"])
def served(request, exports):
    return exports[request.param]


def test_an_export_knows_its_settings_and_translates_as_its_checkpoint(ours, served):
    config, lines = RunConfig.parse(served.settings), [*LINES, "A dog runs. " * 20]
    assert (served.step, served.codec.identity) == (120, ours.codec.identity)
    assert served.settings["data"] == {} and config.params == ours.config.params
    assert (config.eval.scorers, config.eval.bleu_tokenize) == (("ter",), "char")
    with pytest.warns(UserWarning, match="line 12 is cut to 30 tokens") as warnings:
        texts = served.translate(lines, config.updated("infer", batch_size=4))
        assert texts == checkpoints_texts(ours, config, lines)
    assert len([warning for warning in warnings if "is cut" in str(warning.message)]) == 2
    assert texts[8] == texts[10] == "" and len(set(texts)) > 4
    assert served.translate([], config) == [] and served.translate([""], config) == [""]


def test_only_these_formats_open(run, hub_folder):
    assert open_export(run / "export/120").step == 120
    for other in (run, run / "ckpt-120", run / "config.yml", run / "absent", hub_folder("nllb")):
        assert open_export(other) is None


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
def test_ctranslate2_follows_the_decoding_keys(ours, exports, keys):
    served, config = exports["ctranslate2"], ours.config.updated("params", **keys)
    texts = served.translate(LINES, config)
    assert texts == checkpoints_texts(ours, config) != served.translate(LINES, ours.config)


def test_ctranslate2_samples_and_takes_another_prefix(ours, exports):
    served, greedy = exports["ctranslate2"], ours.config.updated("params", beam_width=1)
    hot = greedy.updated("params", sampling_topk=0, sampling_temperature=5)
    assert len(set(served.translate(LINES[:1] * 9, hot))) > 1
    cold = hot.updated("params", sampling_temperature=1e-300)
    assert served.translate(LINES, cold) == served.translate(LINES, greedy)
    assert served.translate(LINES, greedy.updated("data", target_prefix="")) != (
        served.translate(LINES, greedy)
    )


def test_what_an_engine_cannot_do_is_refused_by_name(ours, exports):
    served, config = exports["saved_model"], ours.config
    with pytest.raises(UserError, match="^params.beam_width, data.target_prefix: cannot change"):
        served.translate(
            LINES, config.updated("params", beam_width=3).updated("data", target_prefix="")
        )
    with pytest.raises(UserError, match="only translates; to score, use its checkpoint"):
        served.token_losses(SCORED, config)


@pytest.mark.parametrize("name", ["ours", "marian-apart", "nllb", "mt5"])
def test_ctranslate2_scores_as_the_checkpoint_and_opens_from_0_3(ours, hub_folder, tmp_path, name):
    if name != "ours":
        ours = Opened(hub_folder(name), **PREFIXES[name])
    served, config = exported(ours, "ctranslate2", tmp_path), ours.config
    translator = Translator(ours.model, ours.codec, config)
    expected = translator.token_losses(SCORED, Batcher(config.score, 2**40))
    # The export gives the others the share of the tokens that are never output.
    share = 0.05 if ours.codec.target.never_output else 0
    for opened in (served, open_export(as_of_0_3(served, tmp_path))):
        assert opened.translate(LINES, config) == checkpoints_texts(ours, config)
        for found, wanted in zip(opened.token_losses(SCORED, config), expected, strict=True):
            np.testing.assert_allclose(found, wanted - share / 2, rtol=0, atol=share / 2 + 1e-4)


def test_a_saved_model_of_0_3_opens_if_it_lists_its_vocabulary(ours, exports, tmp_path):
    served, old = exports["saved_model"], as_of_0_3(exports["saved_model"], tmp_path)
    with pytest.warns(UserWarning, match="does not record how"):
        assert open_export(old).translate(LINES, RunConfig()) == served.translate(
            LINES, ours.config
        )
    usage = old / "assets.extra/tokenization.json"  # as for a Hugging Face family
    usage.write_text(json.dumps(json.loads(usage.read_text()) | {"source": {"model": "a.spm"}}))
    with pytest.raises(UserError, match="does not list its vocabulary.*export it again"):
        open_export(old)


@pytest.mark.parametrize(
    ("pattern", "content", "message"),
    [
        ("nmt_export.json", "{}", "damaged; export it again"),
        ("nmt_export.json", '{"format": 2}', "upgrade nmt"),
        ("subwords.model", "x", "not a SentencePiece model.*export it again"),
        ("*model.[bp][ib]*", "x", "cannot load.*copy it again"),
    ],
)
def test_a_damaged_export_is_refused(ours, served, tmp_path, pattern, content, message):
    next(shutil.copytree(served.path, tmp_path / "copy").rglob(pattern)).write_text(content)
    with pytest.raises(UserError, match=message):
        open_export(tmp_path / "copy").translate(LINES, ours.config)


def test_ctranslate2_needs_no_tensorflow_and_loads_once(exports, tmp_path):
    script = """
import pathlib, sys
sys.modules["torch"] = sys.modules["transformers"] = None  # its converters would take seconds
import nmt
from nmt.cli import main
from nmt.config.schema import RunConfig
from nmt.inference.served import open_export
served = open_export(pathlib.Path(sys.argv[1]))
first = served.translate(["A cat."], RunConfig())
(served.path / "model.bin").unlink()
assert served.translate(["A cat."], RunConfig()) == first and "tensorflow" not in sys.modules
"""
    copy = shutil.copytree(exports["ctranslate2"].path, tmp_path / "copy")
    subprocess.run([sys.executable, "-c", script, copy], cwd=ROOT, check=True)


def test_an_empty_line_has_one_translation(ours):
    translator = Translator(ours.model, ours.codec, ours.config)
    found = translator.translate([""], Batcher(ours.config.infer, 2**40), n_best=2)
    assert found == [[(0, ""), (-np.inf, "")]]


def test_the_library_opens_an_export_as_it_does_a_checkpoint(run, tmp_path):
    flags = "--format", "ctranslate2", "--output_dir", str(tmp_path)
    assert main(["export", "--checkpoint_path", str(run), *flags]) == 0
    served, model = nmt.load(tmp_path), nmt.load(run)
    assert (served.step, served.config.params.maximum_decoding_length) == (120, 20)
    sources, targets = zip(*PAIRS[:8], strict=True)
    short = [one.translate(sources, maximum_decoding_length=2) for one in (served, model)]
    assert short[0] == short[1] != served.translate(sources)
    scores = [one.evaluate(sources, targets) for one in (served, model)]
    assert scores[0]["chrf"] == scores[1]["chrf"]
    assert scores[0]["loss"] == pytest.approx(scores[1]["loss"], abs=0.02)
