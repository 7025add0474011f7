"""Ends a job whose worker hangs, and finds out which one it was.

Horovod's own stall check never fires under Gloo. Each worker watches itself from a thread, and
posts its status to the launcher's key-value store, where the others see it go silent.
"""

import http.client
import json
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from pydantic import TypeAdapter

from nmt.console import log

_BEAT_SECONDS = 0.5
_ROLL_CALL_SECONDS = 3


class Status(NamedTuple):
    beat: int
    is_waiting: bool  # for others
    idle_seconds: float
    allowed_seconds: float
    has_lost_contact: bool


_STATUS = TypeAdapter(Status)


class Watchdog:
    def __init__(self, rank: int, size: int, timeout: float, watches_others: bool) -> None:
        self.rank, self.size = rank, size
        self.is_ahead = False  # its part is done, though it is in no collective
        self._allowances, self._waiting, self._lost_contact = [timeout], False, False
        self._ticked_at, self._beat = time.monotonic(), 0
        self._heard: dict[int, Status] = {}  # each rank's last status
        self._heard_at: dict[int, float] = {}  # when that was new
        self._stopped, self._posting = threading.Event(), threading.Lock()
        # Rank 0 watches all, and all watch rank 0.
        others = [0] if rank else list(range(1, size))
        self._watched = others if watches_others else []
        threading.Thread(target=self._watch, daemon=True).start()

    def tick(self) -> None:
        self._ticked_at = time.monotonic()

    def stop(self) -> None:
        self._stopped.set()

    @contextmanager
    def allowing(self, seconds: float) -> Iterator[None]:
        self._allowances.append(seconds)
        self._post()  # the work may hold the GIL, and so keep the thread from posting
        try:
            yield
        finally:
            self.tick()
            self._allowances.remove(seconds)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self.tick()
        before, self._waiting = self._waiting, True
        try:
            yield
        finally:
            self.tick()
            self._waiting = before

    def roll_call(self) -> list[int]:
        """After a collective has failed: the ranks that no longer answer."""
        self._lost_contact = True
        self._post()
        if not self._watched:
            return []
        first = [_get(rank) for rank in range(self.size)]
        time.sleep(_ROLL_CALL_SECONDS)
        if not any(first):  # the store itself is gone
            return []
        second = [_get(rank) for rank in range(self.size)]
        return [
            rank
            for rank, status in enumerate(second)
            if status == first[rank] and not (status and status.has_lost_contact)
        ]

    def _watch(self) -> None:
        while not self._stopped.wait(_BEAT_SECONDS):
            own = self._post()
            fault = None if own.has_lost_contact else self._fault(own)
            if fault:
                log.critical(
                    "%s; if that is no hang, raise train.worker_timeout. The same command resumes "
                    "from the last checkpoint",
                    fault,
                )
                sys.stderr.flush()
                os._exit(1)

    def _fault(self, own: Status) -> str | None:
        """Describes the hang that this worker can see, if there is one."""
        if not own.is_waiting:
            if own.idle_seconds > own.allowed_seconds:
                return f"rank {self.rank} made no progress for {own.idle_seconds:.0f} s"
            return None
        if own.idle_seconds < 1:
            self._heard, self._heard_at = {}, {}
            return None
        now, statuses = time.monotonic(), [own]
        for rank in self._watched:
            status = _get(rank)
            if status is None:
                return None
            if status != self._heard.get(rank):
                self._heard[rank], self._heard_at[rank] = status, now
            silence = now - self._heard_at[rank]
            if silence > status.allowed_seconds:
                return f"rank {rank} has not answered for {silence:.0f} s"
            statuses.append(status)
        allowed = max(status.allowed_seconds for status in statuses)
        # A frozen rank's last status may say that it waits, so only later news counts.
        overdue_since = self._ticked_at + allowed
        if (
            len(statuses) == self.size
            and all(s.is_waiting and s.idle_seconds > allowed for s in statuses)
            and all(heard_at > overdue_since for heard_at in self._heard_at.values())
        ):
            return f"ranks 0 to {self.size - 1} have all waited for each other for {allowed:.0f} s"
        return None

    def _post(self) -> Status:
        with self._posting:
            self._beat += 1
            allowed = max(self._allowances)  # before the clock, which is reset before one ends
            is_waiting = self._waiting or self.is_ahead
            idle = time.monotonic() - self._ticked_at
            status = Status(self._beat, is_waiting, idle, allowed, self._lost_contact)
            _request("PUT", self.rank, json.dumps(status))
        return status


def _get(rank: int) -> Status | None:
    try:
        return _STATUS.validate_json(_request("GET", rank))
    except ValueError:  # none yet, or something that no worker wrote
        return None


def _request(method: str, rank: int, body: str | None = None) -> bytes:
    """Under MPI there is no store, and each worker watches only itself."""
    host, port = (os.environ.get(f"HOROVOD_GLOO_RENDEZVOUS_{key}") for key in ("ADDR", "PORT"))
    if not host or not port:
        return b""
    try:
        with closing(http.client.HTTPConnection(host, int(port), timeout=5)) as connection:
            connection.request(method, f"/nmt_status/{rank}", body)
            response = connection.getresponse()
            return response.read() if response.status == 200 else b""
    except (OSError, http.client.HTTPException):
        return b""
