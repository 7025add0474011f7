from collections import Counter
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nmt.batching.shuffle import permute
from nmt.batching.updates import Cursor
from tests.support import plan_of, write_lines

LONG_TAILED = st.sampled_from([*range(1, 25), 70, 90, 230])


def numbered_corpus(folder, lengths, name="train"):
    """Pair n is made of the words sN and tN, so that any mix-up shows."""
    for side, (letter, language) in enumerate((("s", "en"), ("t", "de"))):
        lines = [" ".join([f"{name}{letter}{n}"] * pair[side]) for n, pair in enumerate(lengths)]
        write_lines(folder / f"{name}.{language}", lines)
    return list(
        zip(*((folder / f"{name}.{x}").read_text().splitlines() for x in ("en", "de")), strict=True)
    )


def pairs_in(update, codec):
    rows = update.batch()
    for row in range(len(rows.weights)):
        for segment in range(1, rows.target_segments[row].max() + 1):
            source, target = (
                rows.source_segments[row] == segment,
                rows.target_segments[row] == segment,
            )
            labels = rows.labels[row, target].tolist()
            assert rows.target_ids[row, target].tolist() == [codec.target.start_id, *labels[:-1]]
            assert labels[-1] == codec.target.end_id
            assert rows.source_positions[row, source].tolist() == list(range(source.sum()))
            yield (
                codec.source.decode(rows.source_ids[row, source]),
                codec.target.decode(labels[:-1]),
            )


def contents(updates):
    return [(update.batch(), update.next_cursor, update.passes) for update in updates]


def plan_with(folder, data=None, **train):
    data = {"subwords": None, "vocabulary_size": 9999} | (data or {})
    return plan_of(folder, folder, data=data, train=train)


@given(
    st.lists(st.tuples(st.integers(1, 90), st.integers(1, 90)), min_size=1, max_size=50)
    | st.lists(st.tuples(LONG_TAILED, LONG_TAILED), min_size=20, max_size=50),
    st.sampled_from(
        [("tokens", 1), ("tokens", 300), ("examples", 1), ("examples", 7), ("examples", 40)]
    ),
    st.sampled_from([-1, 0]),
    st.integers(0, 99),
)
def test_every_pair_comes_once_in_each_pass_and_any_cursor_resumes(
    tmp_path_factory, lengths, batch, shuffle, seed
):
    folder = tmp_path_factory.mktemp("numbered")
    pairs = numbered_corpus(folder, lengths)
    keys = {"batch_type": batch[0], "effective_batch_size": batch[1], "sample_buffer_size": shuffle}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nmt.batching.updates.WINDOW", 16)
        for passes in (1, 2):
            plan = plan_with(folder, max_epochs=passes, seed=seed, **keys)
            updates = list(plan.stream.updates(Cursor()))
            seen = [pair for update in updates for pair in pairs_in(update, plan.codec)]
            assert Counter(seen) == Counter(pairs * passes)
        if shuffle == 0 and batch[0] == "tokens":
            assert seen == pairs * 2
        cut = seed % len(updates)
        np.testing.assert_equal(
            contents(plan.stream.updates(updates[cut].next_cursor)), contents(updates[cut + 1 :])
        )


@given(st.integers(1, 5000), st.integers(0, 2**40))
def test_the_shuffle_is_a_permutation(size, key):
    assert np.array_equal(np.sort(permute(np.arange(size), size, key)), np.arange(size))


def test_the_shuffle_spans_a_huge_corpus_and_changes_with_its_key():
    first, second = (permute(np.arange(4000), 10**8, key) for key in (1, 2))
    assert np.histogram(first, 10, (0, 10**8))[0].min() > 330
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.05
    assert abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < 0.05


@pytest.mark.parametrize(
    ("key", "small_share"), [("train_files_weights", 0.25), ("train_files_shares", 0.75)]
)
def test_corpora_mix_in_exact_proportion(tmp_path, key, small_share):
    numbered_corpus(tmp_path, [(2, 2)] * 90, "big")
    small = numbered_corpus(tmp_path, [(3, 3)] * 10, "small")
    files = {
        f"train_{side}_file": [f"{tmp_path}/{name}.{language}" for name in ("big", "small")]
        for side, language in (("features", "en"), ("labels", "de"))
    }
    plan = plan_with(
        tmp_path, files | {key: [1, 3]}, batch_type="examples", effective_batch_size=40
    )
    seen = Counter(
        p
        for update in islice(plan.stream.updates(Cursor()), 10)
        for p in pairs_in(update, plan.codec)
    )
    assert [seen[pair] for pair in small] == [40 * small_share] * 10


def test_rows_of_real_text_are_nearly_full(tmp_path, multi30k):
    files = {
        "train_features_file": f"{multi30k}/train.en.gz",
        "train_labels_file": f"{multi30k}/train.de.gz",
    }
    plan = plan_of(
        tmp_path, tmp_path, data=files | {"subwords": {"vocab_size": 8000}}, train={"max_epochs": 1}
    )
    updates = list(plan.stream.updates(Cursor()))
    for side in ("source", "target"):
        places = sum(getattr(update.batch(), f"{side}_ids").size for update in updates)
        assert sum(update.tokens(side) for update in updates) / places >= (
            0.97 if side == "target" else 0.93
        )


def test_sampled_subwords_spell_the_same_text_and_resume_exactly(corpus, tmp_path):
    def stream(rate):
        data = {"subwords": {"vocab_size": 500, "sampling": rate}, "source_prefix": "A teacher"}
        plan = plan_of(tmp_path, corpus, data=data)
        return plan.stream, plan.codec

    (plain, codec), (sampled, _) = stream(0), stream(0.3)
    pairs = list(zip(*(s.mixture.pairs(0, 300).examples() for s in (plain, sampled)), strict=True))
    for before, after in pairs:
        assert [codec.target.decode(ids) for ids in before[:2]] == [
            codec.target.decode(ids) for ids in after[:2]
        ]
        assert tuple(after.source[: len(codec.source_prefix)]) == codec.source_prefix
    growth = sum(len(after.target) for _, after in pairs) / sum(len(b.target) for b, _ in pairs)
    assert 1.15 < growth < 1.5
    first_pass, second_pass = (
        sorted(sampled.mixture.pairs(s, s + 300).examples()) for s in (0, 300)
    )
    assert first_pass != second_pass
    first, second = islice(sampled.updates(Cursor()), 2)
    np.testing.assert_equal(next(stream(0.3)[0].updates(first.next_cursor)).batch(), second.batch())
