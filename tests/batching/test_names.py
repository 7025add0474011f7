"""`data.augment.names`."""

import random
import re
from itertools import product

import pytest

from nmt.batching.names import Names
from nmt.errors import UserError
from tests.batching.test_alignments import WORDS
from tests.corpus.test_corpora import texts
from tests.support import plan_of

RUSSIAN = {"dogs": "собаки", "cats": "кошки", "mice": "мыши", "owls": "совы"}
PAIRS = [
    (f"Both {first} and {second}!", f"И {RUSSIAN[first]} и {RUSSIAN[second]}!")
    for first in RUSSIAN
    for second in RUSSIAN
    if first != second
]


def changed(names, source, target, marks_case=True):
    return [names.put_into(source, target, random.Random(n), marks_case) for n in range(200)]


@pytest.mark.parametrize("marks_case", [True, False])
def test_a_word_and_its_translation_get_the_same_name_or_with_marks_a_capital(marks_case):
    names = Names.of([*PAIRS, ("See Microsoft Windows.", "См. Microsoft Windows.")])
    kinds = set()
    for source, target in changed(names, "We like dogs.", "Нам нравятся собаки.", marks_case):
        new = re.fullmatch(r"We like (.+)\.", source)[1], target[len("Нам нравятся ") : -1]
        assert target.startswith("Нам нравятся ")
        assert new == ("Dogs", "Собаки") or (new[0] == new[1] and new[0].isascii())
        kinds.add("capital" if new[0] != new[1] else "number" if new[0].isdigit() else "name")
    assert kinds == {"number", "name", *["capital"] * marks_case}


def test_a_corpus_that_copies_no_word_gets_only_numbers():
    sources, _ = zip(*changed(Names.of(PAIRS), "dogs", "собаки"), strict=True)
    assert all(re.fullmatch(r"[\d ]+", source) for source in sources)


def test_a_number_gives_way_to_one_number():
    pairs = changed(Names.of([("Anna", "Anna")]), "It is 3.5", "Sind 3,5")
    assert all(re.fullmatch(r"It is \d+\.\d+", source) for source, _ in pairs)


def test_a_name_has_one_script_and_none_that_is_seldom_copied():
    pairs = [("Москва Anna", "Москва Anna"), *[("Мама Anna", "Mother Anna")] * 1000]
    assert Names.of(pairs).words == ["anna"]
    sources, _ = zip(*changed(Names.of(pairs[:2]), "Anna", "Anna"), strict=True)
    assert not re.search("(?i)[a-z][а-я]|[а-я][a-z]", " ".join(sources))


@pytest.mark.parametrize(("count", "others"), [(1000, set()), (999, {"cab", "bad"})])
def test_names_are_made_from_the_copied_words_if_those_are_many(count, others):
    copied = ["".join(letters) for letters in product("abcdef", repeat=4)][:count]
    names = Names.of([(f"cab {word.title()}", f"bad {word.title()}") for word in copied])
    assert set(names.words) == {*copied, *others}


def test_a_lower_cased_pair_gets_no_capital():
    names = Names.of([("anna sees bernd", "anna sieht bernd")])
    pairs = changed(names, "anna runs", "anna rennt")
    assert len(set(pairs)) > 50 and all(text.islower() for pair in pairs for text in pair)


@pytest.mark.parametrize(
    "pair", [("dogs and dogs", "собаки и собаки"), ("Open X, \U000f0000", "Открыть X, \U000f0000")]
)
def test_repeated_words_and_stand_ins_stay(pair):
    assert set(changed(Names.of(PAIRS), *pair)) == {pair}


def test_a_run_changes_its_share_of_the_pairs_by_the_seed(tmp_path, corpus):
    plan = plan_of(tmp_path, corpus, data={"augment": {"names": 0.4}})
    originals, pairs = {pair[:2] for pair in plan.texts[0]}, texts(plan, 0, 900)
    assert sum(pair not in originals for pair in pairs) / 900 == pytest.approx(0.4, abs=0.06)
    assert pairs == texts(plan, 0, 900)


def test_a_vocabulary_of_words_is_refused(tmp_path, corpus):
    with pytest.raises(UserError, match="augment.names: needs subwords"):
        plan_of(tmp_path, corpus, data=WORDS | {"augment": {"names": 0.1}})
