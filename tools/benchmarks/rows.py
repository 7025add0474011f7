"""The suites about rows: how full they are, how fast they are made, and what long ones cost."""

import time
from contextlib import chdir
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from nmt.batching.shards import build_shard
from nmt.batching.updates import Cursor, UpdateStream
from nmt.config.resolver import resolve, users_layers
from nmt.planning.planner import plan_run
from tools.benchmarks.bench import SMALL, Bench
from tools.benchmarks.corpora import with_long_tail, with_one_long_pair
from tools.benchmarks.measure import compare, header, row, spread

_SHARE = 25_000  # target tokens that a worker gets of an update
_UPDATES = 40


def lengths(bench: Bench) -> None:
    """the small model's tokens/s with one long pair in the corpus, with many, and with none"""
    train: dict[str, Any] = {"batch_size": "auto", "effective_batch_size": 4096}
    corpora = reversed(_corpora(bench).items())
    compare(bench.rounds, {name: partial(b.ours, SMALL, 40, **train) for name, b in corpora})


def packing(bench: Bench) -> None:
    """the share of real tokens in one pass's rows"""
    header("Corpus", "Rows, source × target", "Real source tokens", "Real target tokens")
    for name, corpus in _corpora(bench).items():
        stream = _stream(corpus, 4096, max_epochs=1)
        batches = [
            batch
            for update in stream.updates(Cursor())
            for batch in build_shard(update, stream, 0, 1).batches.values()
        ]
        sources = np.concatenate([batch.source_segments.ravel() for batch in batches])
        targets = np.concatenate([batch.target_segments.ravel() for batch in batches])
        real = np.mean(sources > 0), np.mean(targets > 0)
        shapes = ", ".join(f"{source} × {target}" for source, target in stream.shapes)
        row(name, shapes, *(f"{share:.1%}" for share in real))


def pipeline(bench: Bench) -> None:
    """the target tokens that a worker prepares for itself in a second of processor time"""
    header("Corpus", "1 worker", "Each of 8 workers")
    for name, corpus in _corpora(bench).items():
        streams = {workers: _stream(corpus, _SHARE * workers) for workers in (1, 8)}
        rounds = [[_prepared(s, n) for n, s in streams.items()] for _ in range(bench.rounds)]
        row(name, *map(spread, zip(*rounds, strict=True)))


def _prepared(stream: UpdateStream, workers: int) -> float:
    """All that the last worker does with the data: order, packing, rows and micro-batches."""
    started, tokens = time.process_time(), 0
    for update in islice(stream.updates(Cursor()), _UPDATES):
        for batch in build_shard(update, stream, workers - 1, workers).batches.values():
            tokens += sum(int(np.count_nonzero(part.weights)) for part in batch.micro_batches(64))
    return tokens / (time.process_time() - started)


def _corpora(bench: Bench) -> dict[str, Bench]:
    return {
        "Multi30k": bench,
        "One long pair": with_one_long_pair(bench),
        "A long tail": with_long_tail(bench),
    }


def _stream(bench: Bench, tokens: int, **train: Any) -> UpdateStream:
    config = {
        "model": SMALL.model,
        "data": bench.pieces | {"cache_dir": str(bench.folder / "cache"), "hold_out": 0},
        "train": {"batch_type": "tokens", "effective_batch_size": tokens, "max_step": 1} | train,
    }
    with chdir(bench.folder):
        return plan_run(resolve(users_layers(config)), None).stream
