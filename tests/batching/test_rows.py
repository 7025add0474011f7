"""Packing, the shapes of rows, and their way to the workers."""

import hashlib
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nmt.batching.batch import Batch, Example, RowShape, Spans
from nmt.batching.packing import pack
from nmt.batching.shapes import row_cost
from nmt.batching.shards import build_shard
from nmt.batching.tokenized_corpus import MappedArray
from nmt.batching.updates import Cursor
from nmt.model.memory import training_row
from nmt.planning.micro_batches import micro_batches
from tests.batching.test_updates import LONG_TAILED, numbered_corpus, plan_with
from tests.support import long_tailed_corpus

SHAPES = RowShape(60, 64), RowShape(92, 96), RowShape(232, 240)
ORDERS = {
    "tokens": {},
    "pairs": {"batch_type": "examples", "effective_batch_size": 30},
    "in order": {"sample_buffer_size": 0},
}


def tailed_plan(folder, **train):
    return plan_with(folder, long_tailed_corpus(folder), **train)


def fingerprint(stream):
    digest = hashlib.sha256()
    for update in islice(stream.updates(Cursor()), 40):
        for array in (*update.batch()[:-2], np.array(update.next_cursor, np.int64)):
            digest.update(array.tobytes())
    return digest.hexdigest()[:12]


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ("tokens", "5c03c3c5e710"),
        ("pairs", "bc01f5e15a00"),
        ("in order", "dc37589ea9a5"),
    ],
)
def test_the_updates_of_a_config_never_change(tmp_path, order, expected):
    """Stored cursors point into them. Changing them needs a migration."""
    stream = tailed_plan(tmp_path, **ORDERS[order]).stream
    assert fingerprint(stream) == expected


@given(st.lists(st.lists(st.tuples(LONG_TAILED, LONG_TAILED), min_size=1), min_size=1, max_size=5))
def test_groups_are_packed_as_each_would_be_alone(lengths):
    groups = [
        Spans.of(
            [Example([n] * source, [n] * (target + 1)) for n, (source, target) in enumerate(g)]
        )
        for g in lengths
    ]
    for group, rows in zip(groups, pack(groups, SHAPES), strict=True):
        (alone,) = pack([group], SHAPES)
        assert rows.pairs.examples() == alone.pairs.examples()
        assert rows.counts.tolist() == alone.counts.tolist()
        assert sorted(rows.pairs.examples()) == group.examples()
        assert (np.transpose(rows.lengths) <= SHAPES[-1]).all()


@pytest.mark.parametrize("order", ORDERS)
def test_one_long_pair_lengthens_one_row(tmp_path, order):
    numbered_corpus(tmp_path, [(250, 250), *((5 + n % 13, 5 + n % 17) for n in range(600))])
    stream = plan_with(tmp_path, max_epochs=1, **ORDERS[order]).stream
    assert [shape.target for shape in stream.shapes] == [64, stream.mixture.row_shape.target]
    shards = [build_shard(update, stream, 0, 1).batches for update in stream.updates(Cursor())]
    assert [len(batches[1].weights) for batches in shards if 1 in batches] == [1]


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("workers", [2, 8])
def test_workers_build_each_row_once_and_as_one_worker_does(tmp_path, order, workers):
    stream = tailed_plan(tmp_path, **{"effective_batch_size": 1500} | ORDERS[order]).stream

    def rows(update, workers):
        return sorted(
            (int(row.row_keys), row.weights.shape, row.labels.tolist(), row.weights.tolist())
            for rank in range(workers)
            for batch in build_shard(update, stream, rank, workers).batches.values()
            for row in map(Batch, *batch[:-2])
        )

    for update in islice(stream.updates(Cursor()), 8):
        assert rows(update, workers) == rows(update, 1)
        whole = update.batch()
        labels = dict(zip(whole.row_keys.tolist(), whole.labels.tolist(), strict=True))
        assert [key for key, *_ in rows(update, 1)] == sorted(labels)
        assert all(own == labels[key][: len(own)] for key, _, own, _ in rows(update, 1))


def test_a_worker_reads_only_its_own_tokens_and_gets_an_even_load(tmp_path, monkeypatch):
    stream = tailed_plan(tmp_path, effective_batch_size=6000).stream
    (corpus,), reads, loads = stream.mixture.corpora, [], []
    take = corpus.tokens.take
    monkeypatch.setattr(corpus.tokens, "take", lambda at: (reads.append(len(at)), take(at))[1])
    update = next(stream.updates(Cursor()))
    assert not reads
    for rank in range(4):
        own = build_shard(update, stream, rank, 4).batches
        loads.append(sum(len(own[n].weights) * row_cost(stream.shapes[n]) for n in own))
    pairs = update.packed.pairs
    assert sum(reads) == (pairs.sources + pairs.targets + 1).sum()
    assert max(loads) < 1.1 * np.mean(loads)


@pytest.mark.parametrize("rows", [1, 3, 16, 64])
@pytest.mark.parametrize("recompute", [False, True])
def test_no_micro_batch_outgrows_the_main_one_but_for_a_single_row(tmp_path, rows, recompute):
    plan = tailed_plan(tmp_path, effective_batch_size=4096)
    main, *others = sizes = micro_batches(plan.stream, plan.layout, recompute, (), rows)
    room = main.rows * training_row(plan.layout, main.shape, recompute)
    assert len(others) == 2 and rows / 2 <= main.rows <= rows
    for size in others:
        assert (
            size.rows == 1 or size.rows * training_row(plan.layout, size.shape, recompute) <= room
        )
    assert [size.share for size in sizes] == pytest.approx([0.58, 0.35, 0.07], abs=0.05)
    assert (others[0].rows > 1) == (rows > 3)


def test_a_file_of_many_blocks_is_read_in_the_order_asked(tmp_path, monkeypatch):
    monkeypatch.setattr("nmt.batching.tokenized_corpus._BLOCK", 64)
    values = np.arange(5000, dtype=np.int32) * 3
    values.tofile(tmp_path / "values")
    places = np.random.default_rng(0).integers(0, 5000, 900)
    np.testing.assert_equal(
        MappedArray(tmp_path / "values", values.dtype).take(places), values[places]
    )
