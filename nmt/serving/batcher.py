"""Runs the model on one thread. Requests that arrive while it is busy share its next batch."""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from nmt.inference.pipeline import Pipeline, Translation

Ranked = list[list[Translation]]  # for each line, its translations, best first


@dataclass
class _Job:
    lines: Sequence[str]
    results: Ranked | None = None


class RequestBatcher:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._waiting: dict[Hashable, deque[_Job]] = defaultdict(deque)

    def translate(self, lines: Sequence[str], pipeline: Pipeline, kind: Hashable) -> Ranked:
        """Returns what `pipeline.translate` would. Calls of one `kind` need equal pipelines."""
        job = _Job(lines)
        self._waiting[kind].append(job)
        return self._thread.submit(self._run, job, pipeline, self._waiting[kind]).result()

    def _run(self, job: _Job, pipeline: Pipeline, waiting: deque[_Job]) -> Ranked:
        if job.results is None:  # no earlier batch has translated it
            batch = [waiting.popleft() for _ in range(len(waiting))]
            with suppress(Exception):  # each then runs alone, so only the one at fault fails
                found = iter(pipeline.translate([line for own in batch for line in own.lines]))
                for own in batch:
                    own.results = list(islice(found, len(own.lines)))
        return pipeline.translate(job.lines) if job.results is None else job.results
