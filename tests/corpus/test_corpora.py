"""Named corpora, their languages and their augmentation, as far as the plan goes."""

import random
from collections import Counter
from itertools import islice

import numpy as np
import pytest

from nmt.batching.augmentation import with_typos
from nmt.batching.updates import Cursor
from nmt.config.data import DataConfig
from nmt.errors import UserError
from nmt.tokens.directions import directed
from tests.support import load_config, make_plan, plan_of, write_config

SHORT_FORM = {"train_features_file": None, "train_labels_file": None}


def files(corpus, name="train", **keys):
    return {"source_file": f"{corpus}/{name}.en", "target_file": f"{corpus}/{name}.de", **keys}


def plan_with(tmp_path, corpus, corpora, **data):
    return plan_of(tmp_path, corpus, data=SHORT_FORM | {"corpora": corpora, **data})


def texts(plan, start, stop):
    codec = plan.codec
    return [
        (codec.source.decode(pair.source), codec.target.decode(pair.target))
        for pair in plan.stream.mixture.pairs(start, stop).examples()
    ]


def test_the_train_keys_are_the_short_form(tmp_path, corpus):
    keys = {"train_features_file": [f"{corpus}/train.en", f"{corpus}/val.en"]}
    keys |= {"train_labels_file": [f"{corpus}/train.de", f"{corpus}/val.de"]}
    short = plan_of(tmp_path, corpus, data=keys | {"train_files_weights": [1, 5]})
    named = plan_with(tmp_path, corpus, {"b": files(corpus, "val", weight=5), "a": files(corpus)})
    for updates in islice(
        zip(*(p.stream.updates(Cursor()) for p in (short, named)), strict=True), 3
    ):
        np.testing.assert_equal(*(tuple(update.batch()) for update in updates))


@pytest.mark.parametrize(("temperature", "share"), [(1, 24 / 324), (2, 2 / 7), (1000, 2 / 3)])
def test_temperature_evens_out_sizes_and_not_weights(tmp_path, corpus, temperature, share):
    corpora = {"large": files(corpus), "small": files(corpus, "val", weight=2)}
    plan = plan_with(tmp_path, corpus, corpora, temperature=temperature)
    assert plan.stream.mixture.shares[1] == pytest.approx(share, abs=1e-3)


def test_both_directions_get_tags_and_leak_no_held_out_pair(tmp_path, corpus):
    languages = {"source_language": "en", "target_language": "de"}
    both = {"a": files(corpus, both_directions=True, **languages)}
    plan = plan_with(tmp_path, corpus, both, hold_out=10)
    pairs = texts(plan, 0, plan.stream.mixture.pairs_per_pass)
    assert Counter(source[:6] for source, _ in pairs).keys() == {">>de<<", ">>en<<"}
    forward = {(s[7:], t) for s, t in pairs if s.startswith(">>de")}
    assert forward == {(t, s[7:]) for s, t in pairs if s.startswith(">>en")}
    assert list(plan.eval_sets) == ["held_out.de-en", "held_out.en-de"]
    seen = {text for pair in forward for text in pair}
    assert not seen & {pair.source for pairs in plan.eval_sets.values() for pair in pairs}

    def tag(**keys):
        return plan.codec.source.decode(directed(plan.codec, DataConfig(**keys)).source_prefix)

    assert (tag(target_language="German"), tag(source_language="de-AT")) == (">>de<<", ">>en<<")
    with pytest.raises(
        UserError, match="cannot translate into fr; it knows from en into de, from de"
    ):
        tag(target_language="fr")
    with pytest.raises(UserError, match="choose with --target_language"):
        tag()


def test_variants_of_a_language_get_a_tag_each(tmp_path, corpus):
    corpora = {code: files(corpus, target_language=code) for code in ("pt-BR", "pt-PT")}
    codec = plan_with(tmp_path, corpus, corpora).codec
    tags = [codec.source.decode(known.source_prefix) for known in codec.directions]
    assert tags == [">>pt-BR<<", ">>pt-PT<<"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"data.corpora.a": {"source_file": "a"}}, "corpora.a: give file; source_file and"),
        ({"data.corpora.a": {"source_file": "a", "back_translate": "m"}}, "give file"),
        ({"data.corpora.a": {"file": "a", "both_directions": True}}, "needs its two languages"),
        ({"data.corpora.a.file": "a", "data.train_file": "b"}, "contradicts corpora"),
        (
            {"data.corpora": {"a": {"file": "a", "target_language": "de"}, "b": {"file": "b"}}},
            "b: needs",
        ),
        ({"data.augment": {"typos": 0.6, "join": 0.6}}, "more than 1"),
        ({"data.corpora.a.file": "a", "train.stages": [{"weights": {"b": 1}}]}, "b: is no corpus"),
        ({"data.corpora.a.file": "a", "train.stages": [{"weights": {"a": 0}}]}, "leave no corpus"),
        ({"train.stages": [{}, {"steps": 1}]}, "stages.0: would never end"),
        ({"train.stages": [{"params": {"optimizer": "SGD"}}]}, "cannot change by stage"),
        ({"train": {"stages": [{"steps": 1}], "max_epochs": 2}}, "counted in steps"),
    ],
)
def test_what_cannot_work_is_refused(keys, message):
    with pytest.raises(UserError, match=message):
        load_config([], keys)


def test_a_validation_set_must_say_its_language(tmp_path, corpus):
    corpora = {code: files(corpus, target_language=code) for code in ("de", "fr")}
    config = write_config(tmp_path, corpus, True, data=SHORT_FORM | {"corpora": corpora})
    with pytest.raises(UserError, match="the eval set: .*into de, into fr; give its languages"):
        make_plan(config)


def test_each_kind_of_augmentation_takes_its_share(tmp_path, corpus):
    augment = {"upper_case": 0.1, "title_case": 0.2, "typos": 0.15, "join": 0.25}
    plan = plan_of(tmp_path, corpus, data={"augment": augment, "source_prefix": "Go:"})
    originals = {pair.source: pair.target for pair in plan.texts[0]}
    kinds = Counter()
    for source, target in (pairs := texts(plan, 0, 1500)):
        assert source.startswith("Go: ")
        if originals.get(source := source[4:]) == target:
            kinds["plain"] += 1
        elif target in originals.values():
            kinds["typos"] += 1
        elif source.isupper() and target.isupper():
            kinds["upper_case"] += 1
        elif all(word[0].isupper() for word in f"{source} {target}".split()):
            kinds["title_case"] += 1
        else:
            first, second = source.replace(". ", ".\n").split("\n")
            kinds["join"] += target == f"{originals[first]} {originals[second]}"
    assert {k: n / 1500 for k, n in kinds.items()} == pytest.approx(
        augment | {"plain": 0.3}, abs=0.035
    )
    assert pairs == texts(plan, 0, 1500) and sorted(texts(plan, 0, 300)) != sorted(
        texts(plan, 300, 600)
    )


def test_a_typo_touches_letters_alone():
    for seed in range(50):
        text = with_typos("Call 0123, \U000f0000 now!", random.Random(seed))
        assert "0123, \U000f0000 " in text and abs(len(text) - 17) <= 1
