"""`data.placeholders: auto` and `infer.split_sentences: auto`, as a new run's plan settles them."""

import pytest

from nmt.corpus import sampling
from nmt.planning.recipes.corpus_size import corpus_size
from nmt.tokens.storage import restore_codec, store_codec
from tests.interop.conftest import hub_folder  # noqa: F401
from tests.support import make_plan, write_lines
from tools.demo_corpus import sentence_pairs

PAIRS = sentence_pairs(60)


def plan_for(folder, source="{}", target="{}", data=(), **sections):
    lines = [f"{source.format(s)}\t{target.format(t)}" for s, t in PAIRS]
    data = {"train_file": write_lines(folder / "pairs.tsv", lines), **dict(data)}
    config = {"model_dir": str(folder / "run"), "data": data, **sections}
    return make_plan([config], None, {"train.max_step": 1})


@pytest.mark.parametrize(
    ("source", "target", "data", "has_markers"),
    [
        ("{}", "{}", {}, False),
        ("{} %s", "{} %s", {}, True),
        ("{} %s", "{} %s", {"placeholders": "auto"}, True),
        ("{} %s", "{} %s", {"placeholders": False}, False),
        ("<de> {}", "{}", {}, False),  # a language tag, which no target has
        ("{} %s", "{} %s", {"vocabulary_size": 99}, False),  # words can take no markers
    ],
)
def test_a_corpus_with_placeholders_turns_them_on(tmp_path, source, target, data, has_markers):
    plan = plan_for(tmp_path, source, target, data)
    assert plan.codec.markup.has_markers == has_markers
    assert plan.defaults.get("data", {}).get("placeholders", False) == has_markers


def test_a_pretrained_model_learns_them_with_no_new_token(tmp_path, hub_folder):  # noqa: F811
    train = {"init_from": str(hub_folder("mt5"))}
    on, off = (plan_for(tmp_path, data=d, train=train).codec for d in ({}, {"placeholders": False}))
    assert on.markup.masked("Open %s", "%s öffnen") == ("Open X", "X öffnen")
    assert not off.markup and on.target.tokens() == off.target.tokens()


@pytest.mark.parametrize(("form", "wanted"), [("{}", False), ("{0} {0}", True)])
def test_a_model_remembers_that_it_was_trained_on_paragraphs(tmp_path, form, wanted):
    keys, files = store_codec(plan_for(tmp_path, form, form).codec)
    assert restore_codec(keys, files.__getitem__).knows_paragraphs == wanted


@pytest.mark.parametrize(
    ("source", "data", "wanted"),
    [
        ("{}", {}, True),
        ("WEATHER TOMORROW", {}, False),  # as in glosses of a sign language
        ("{}", {"augment": {"upper_case": 0.1}}, True),  # too few to learn them from
        ("{}", {"augment": {"upper_case": 0.3}}, False),
    ],
)
def test_a_model_remembers_that_it_was_not_trained_on_capitals(tmp_path, source, data, wanted):
    keys, files = store_codec(plan_for(tmp_path, source, data=data).codec)
    assert restore_codec(keys, files.__getitem__).lacks_capitals == wanted


@pytest.mark.parametrize("order", [1, -1], ids=["terms first", "terms last"])
def test_a_corpus_is_judged_by_all_its_parts(tmp_path, monkeypatch, order):
    monkeypatch.setattr(sampling, "_PAIRS", 200)
    terms = [f"TERM{'S' * (n % 3)}\tWort {n}" for n in range(200)]
    paragraphs = [f"{s} {s} %s\t{t} {t} {t} %s" for s, t in sentence_pairs(1600)]
    lines = [*terms, *paragraphs][::order]
    plan = plan_for(tmp_path, data={"train_file": write_lines(tmp_path / "mixed.tsv", lines)})
    assert plan.codec.markup.has_markers and plan.codec.knows_paragraphs
    assert plan.codec.lacks_capitals
    tokens = sum(len(line.split("\t")[1].encode()) / 4 + 1 for line in lines)
    assert corpus_size(plan.config.data, plan.texts).tokens == pytest.approx(tokens, rel=0.1)


def test_a_character_that_an_entity_spells_is_added(tmp_path, hub_folder):  # noqa: F811
    plan = plan_for(tmp_path, target="{} &zacute;le", train={"init_from": str(hub_folder("mt5"))})
    assert "ź" in plan.added_characters
