"""The recipes for pretrained models, the validation interval, and the advice for a card."""

import re

import pytest

import nmt
from nmt.errors import UserError
from tests.interop.hub_models import build
from tests.support import make_plan, write_lines
from tools.benchmarks.blank_models import PREFIXES, blank_nllb, learn_pieces
from tools.configs import with_keys
from tools.demo_corpus import sentence_pairs

PAIRS = sentence_pairs(9000)


def files(folder, kind, pairs):
    sides = enumerate(("features", "labels"))
    return {
        f"{kind}_{name}_file": write_lines(folder / f"{kind}.{name}", [p[side] for p in pairs])
        for side, name in sides
    }


@pytest.fixture(scope="module")
def nllb(tmp_path_factory):
    """The config of a run that tunes a model of NLLB-600M's shape on 8,000 pairs."""
    folder = tmp_path_factory.mktemp("nllb")
    pieces = learn_pieces((text for pair in PAIRS for text in pair), 400)
    data = files(folder, "train", PAIRS[:8000]) | PREFIXES
    model = blank_nllb(folder / "model", "600M", pieces)
    return {"model_dir": f"{folder}/run", "data": data, "train": {"init_from": str(model)}}


@pytest.mark.parametrize("optimizer", [None, "Adafactor"])
def test_nllb_tunes_as_silnlp_does(nllb, optimizer):
    plan = make_plan(with_keys(nllb, {"params": {"optimizer": optimizer}}))
    params = plan.config.params
    assert (params.learning_rate, params.label_smoothing) == (2e-4, 0.2)
    assert plan.stream.pairs_per_update == pytest.approx(64, rel=0.15)
    assert plan.last_step == pytest.approx(5000, rel=0.15)
    assert params.decay_params["warmup_steps"] == min(plan.last_step // 5, 1000)
    assert params.optimizer == (optimizer or "Adam") and plan.shortlist and not plan.frozen
    assert params.optimizer_params.get("multiply_by_parameter_scale", False) is False


def test_marian_tunes_gently_and_adafactor_needs_a_rate_from_scratch(nllb, tmp_path):
    data = {key: value for key, value in nllb["data"].items() if key not in PREFIXES}
    start = {"init_from": str(build("marian", tmp_path / "marian"))}
    params = make_plan({"data": data | {"source_prefix": ""}, "train": start}).config.params
    assert (params.learning_rate, params.label_smoothing) == (3e-5, 0.1)
    with pytest.raises(UserError, match="learning_rate: is required by Adafactor"):
        make_plan({"data": data, "params": {"optimizer": "Adafactor"}})


@pytest.mark.parametrize(("pairs", "trained"), [(20, 4000), (400, 400 * 66), (1000, 1000 * 66)])
def test_validation_gets_a_twelfth_of_the_time_or_comes_twice_a_pass(
    nllb, tmp_path, pairs, trained
):
    """With beam 4, validating a pair counts as training on 5.5."""
    plan = make_plan(with_keys(nllb, {"data": files(tmp_path, "eval", PAIRS[-pairs:])}))
    between = plan.config.eval.steps * plan.stream.pairs_per_update
    assert between == pytest.approx(trained, rel=0.15)


def test_a_short_run_still_validates_on_its_way(nllb, tmp_path):
    keys = {"data": files(tmp_path, "eval", PAIRS[-1000:]), "train": {"max_step": 400}}
    assert make_plan(with_keys(nllb, keys)).config.eval.steps == 150


@pytest.mark.parametrize(
    ("card", "way", "keys"),
    [
        ("rtx2060", "tuning whole", {"params.optimizer": "Adafactor"}),
        (
            "gtx1650",
            "a frozen encoder",
            {"params.freeze_variables": ["encoder", "embeddings"], "params.optimizer": "Adafactor"},
        ),
    ],
)
def test_check_names_the_strongest_way_that_fits(nllb, card, way, keys):
    with pytest.raises(UserError, match=f"strongest way that fits is {way}") as refusal:
        nmt.check(nllb, device=card)
    advice = str(refusal.value).splitlines()[-1]
    assert all(key in advice for key in keys) and "without" not in advice
    keys = keys | {"train.precision": "auto", "train.recompute": "recompute" in advice}
    assert f"fits is {way}" in str(nmt.check(nllb, keys, device=card))


def test_the_advice_names_the_keys_to_remove(nllb):
    keys = {"params.lora.rank": 4, "train.frozen_precision": "int8"}
    advice = "tuning whole, with .*, and without params.lora.rank, train.frozen_precision\n"
    assert re.search(advice, str(nmt.check(nllb, keys, device="h100")))
