"""Runs the model on one thread. Requests that arrive while it is busy share its next batch."""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice

from nmt.inference.pipeline import Pipeline


class RequestBatcher:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._waiting: dict[Hashable, deque[tuple[Sequence[str], list]]] = defaultdict(deque)

    def translate(self, lines: Sequence[str], pipeline: Pipeline, kind: Hashable) -> list:
        """As `pipeline.translate`. Calls of one `kind` must have equal pipelines."""
        results: list = []
        self._waiting[kind].append((lines, results))
        return self._thread.submit(self._run, lines, results, pipeline, kind).result()

    def _run(self, lines: Sequence[str], results: list, pipeline: Pipeline, kind: Hashable) -> list:
        if not results:  # no earlier batch has filled them in
            jobs = [self._waiting[kind].popleft() for _ in range(len(self._waiting[kind]))]
            with suppress(Exception):  # each then runs alone, so only the one at fault fails
                found = iter(pipeline.translate([line for own, _ in jobs for line in own]))
                for own_lines, own_results in jobs:
                    own_results += islice(found, len(own_lines))
        return results or pipeline.translate(lines)
