"""What the default model is taught beside a small corpus, and what turns that off."""

import re
import warnings

import pytest

import nmt
from nmt.errors import UserError
from nmt.planning import duration
from nmt.planning.recipes import small_corpus
from tests.planning.test_recipe import saved_at_start
from tests.support import make_plan, write_lines

# A tenth of the sources have a word that no other has, and an eighth of the words a capital.
PAIRS = [
    (
        f"We have seen {n % 9} of the{f' w{n}' * (n % 10 == 0)} things there",
        f"Nous avons vu {n % 9} de ces choses hier",
    )
    for n in range(100)
]


def config_for(folder, change=str, **sections):
    lines = [change(f"{source}\t{target}") for source, target in PAIRS]
    data = {"train_file": write_lines(folder / "pairs.tsv", lines)}
    return [{"model_dir": str(folder / "run"), "data": data}, sections]


def taught(config, resumed=None):
    with warnings.catch_warnings(action="error"):
        plan = make_plan(config, resumed)
    params, augmenter = plan.config.params, plan.stream.mixture.augmenter
    return {
        "guidance": params.guided_alignment_weight if plan.stream.links else 0,
        "names": augmenter.shares.names if augmenter else 0,
        "marks": plan.codec.target.marks_case,
    }


ALL, NONE = {"guidance": 0.3, "names": 0.2, "marks": True}, {"guidance": 0, "names": 0, "marks": 0}


@pytest.mark.parametrize(
    ("sections", "changed"),
    [
        ({}, {}),
        ({"params": {"guided_alignment_type": None}}, {"guidance": 0}),
        ({"params": {"guided_alignment_type": False}}, {"guidance": 0}),
        ({"params": {"guided_alignment_type": "mse"}}, {}),
        ({"params": {"guided_alignment_weight": 2}}, {"guidance": 2}),
        ({"data": {"augment": {"typos": 0.1}}}, {}),
        ({"data": {"augment": {"typos": 0.9}}}, {"names": 0.1}),
        ({"data": {"augment": {"names": 0}}}, {"names": 0}),
        ({"data": {"subwords": {"case_marks": False}}}, {"marks": False}),
        ({"data": {"subwords": {"vocab_size": 350, "sampling": 0.1}}}, {}),
        ({"data": {"placeholders": True}}, {}),
        ({"data": {"vocabulary_size": 99}}, {"names": 0, "marks": False}),
        ({"model": {"num_layers": 1}}, NONE),
    ],
)
def test_each_key_changes_only_its_own_part(tmp_path, sections, changed):
    assert taught(config_for(tmp_path, **sections)) == ALL | changed


@pytest.mark.parametrize("change", [str.lower, str.title])
def test_marks_are_for_a_corpus_with_some_capitals(tmp_path, change):
    assert taught(config_for(tmp_path, change)) == ALL | {"marks": False}


@pytest.mark.parametrize(
    ("wanted_tokens", "per_new_word", "passes"), [(10**6, 32, 20), (0, 32, 8), (0, 150, 15)]
)
def test_few_tokens_and_rare_words_get_more_passes(
    tmp_path, monkeypatch, wanted_tokens, per_new_word, passes
):
    monkeypatch.setattr(small_corpus, "_WANTED_TOKENS", wanted_tokens)
    monkeypatch.setattr(small_corpus, "_PASSES_PER_NEW_WORD", per_new_word)
    assert make_plan(config_for(tmp_path)).config.train.max_epochs == passes


def test_the_default_model_sees_where_a_source_begins_and_ends(tmp_path):
    codec = make_plan(config_for(tmp_path)).codec
    assert codec.frame_source([9]) == [codec.source.start_id, 9, codec.source.end_id]


def test_a_large_corpus_teaches_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(small_corpus, "_MOST_TOKENS", 100)
    assert taught(config_for(tmp_path)) == NONE


def test_given_alignments_keep_their_text_as_it_is(tmp_path):
    data = {"train_alignments": write_lines(tmp_path / "links", ["0-0"] * len(PAIRS))}
    config = config_for(tmp_path, data=data, params={"guided_alignment_type": "ce"})
    assert taught(config) == ALL | {"guidance": 1, "names": 0}


def test_a_resumed_run_keeps_all_of_it(tmp_path, monkeypatch):
    config = config_for(tmp_path)
    saved = saved_at_start(make_plan(config), tmp_path / "saved")
    monkeypatch.setattr(small_corpus, "_MOST_TOKENS", 100)
    assert taught(config, saved) == ALL


@pytest.mark.parametrize(("change", "asked"), [(str.lower, True), (str, False)])
def test_a_stored_vocabulary_cannot_gain_or_lose_its_marks(tmp_path, change, asked):
    saved = saved_at_start(make_plan(config_for(tmp_path, change)), tmp_path / "saved")
    with pytest.raises(UserError, match=f"case_marks is {str(asked).lower()}, and the vocabulary"):
        make_plan(config_for(tmp_path, change, data={"subwords": {"case_marks": asked}}), saved)
    own_model = {"subwords": {"model": str(tmp_path / "saved/subwords.model")}}
    assert taught(config_for(tmp_path, change, data=own_model), saved)["marks"] != asked


def test_the_plan_gives_a_time_that_follows_the_length_and_the_processor(tmp_path, monkeypatch):
    def time_of(steps, speed, **options):
        monkeypatch.setattr(duration, "_operations_per_second", lambda width: speed)
        plan = nmt.check(config_for(tmp_path, train={"max_step": steps}), **options)
        return re.search("^Time +(.*)", str(plan), re.M)[1]

    # 1.4 million weights take 6 operations for each of about 2,000 tokens, and all else as long.
    minutes = int(re.fullmatch(r"roughly (\d+) minutes on this CPU", time_of(10_000, 1e11))[1])
    assert 50 <= minutes <= 80
    hours = int(re.fullmatch(r"roughly (\d+) hours on this CPU", time_of(60_000, 1e10))[1])
    assert hours == pytest.approx(minutes, abs=2)
    assert time_of(10_000, 1e11, device="rtx3060").startswith("not estimated")
