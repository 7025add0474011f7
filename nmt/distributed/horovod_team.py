"""A team of Horovod ranks."""

import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from nmt.console import counted, log, warn
from nmt.distributed.team import SLOW_WORK_SECONDS, Regroup, Team
from nmt.distributed.watchdog import Watchdog
from nmt.errors import RunError, UserError
from nmt.optim.messages import allgather_json
from nmt.optim.options import ParameterError
from nmt.runtime.out_of_memory import is_out_of_memory
from nmt.runtime.start import quiet_tensorflow

T = TypeVar("T")


class HorovodTeam(Team):
    def __init__(self, timeout: float, has_gpu: bool) -> None:
        self.timeout, self.is_elastic = timeout, os.environ.get("HOROVOD_ELASTIC") == "1"
        self.has_shared_fault, self._log_level = False, log.level
        # Gloo's own limit must outlast the workers' start, and leave naming a rank to the watchdog.
        os.environ.setdefault("HOROVOD_GLOO_TIMEOUT_SECONDS", str(int(max(timeout + 30, 120))))
        if not has_gpu:  # Horovod polls on the cores that compute
            os.environ.setdefault("HOROVOD_CYCLE_TIME", "2")
        if not log.isEnabledFor(logging.DEBUG):
            os.environ.setdefault("HOROVOD_LOG_LEVEL", "fatal")
        try:
            with quiet_tensorflow():
                import horovod.tensorflow as hvd
        except (ImportError, tf.errors.OpError) as error:
            raise UserError(
                f"Horovod does not load with this TensorFlow ({str(error).splitlines()[0]}); "
                "build it anew: python -m nmt.distributed.install"
            ) from None
        self.hvd = hvd
        if self.is_elastic:
            from horovod.common.elastic import notification_manager
            from horovod.runner.common.util import network

            if not hasattr(network, "from_json"):  # which our patches add
                raise UserError(
                    "this Horovod's elastic launcher would run code that any sender gives it; "
                    "build it anew: python -m nmt.distributed.install"
                )
            notification_manager.init()
            notification_manager.register_listener(self)
        self._join()
        if has_gpu and not hvd.nccl_built():
            warn(
                "this Horovod has no NCCL, so gradients go through the host's memory, which is "
                "slow; rebuild it: python -m nmt.distributed.install --nccl"
            )

    def on_hosts_updated(self, *_: Any) -> None:
        """Horovod's elastic driver calls this."""
        self.has_news = True

    def regroup(self) -> None:
        self.watchdog.stop()
        self.has_news = False
        self.hvd.shutdown()
        self._join()
        log.info("Going on with %s", counted(self.size, "worker"))

    def gather(self, value: Any) -> list[Any]:
        with self.waiting():
            return allgather_json(self.hvd, value, "gathered")

    def broadcast(self, values: np.ndarray) -> np.ndarray:
        with self.waiting(), tf.device("/CPU:0"):
            return self.hvd.broadcast(tf.constant(values), 0, name="announced").numpy()

    def highest(self, numbers: Sequence[int]) -> list[int]:
        with self.waiting():
            return self.poll(numbers).max(0).tolist()

    def poll(self, numbers: Sequence[int]) -> np.ndarray:
        """All workers' numbers, [workers, numbers], without counting the time as waiting."""
        with self._naming_lost_ranks(), tf.device("/CPU:0"):
            own = tf.constant([list(map(int, numbers))], tf.int64)
            return self.hvd.allgather(own, name="numbers").numpy()

    def together(self, work: Callable[[], T]) -> T:
        result: Any = None
        fault, is_users = None, False
        try:
            with self.slow():
                result = work()
        except Regroup:
            raise
        except (RunError, UserError, ParameterError) as error:
            fault, is_users = str(error), not isinstance(error, RunError)
        faults = self.gather([fault, is_users])
        for rank, (fault, is_users) in enumerate(faults):
            if fault is not None:
                self.has_shared_fault = True
                is_general = rank == 0 or all(other == fault for other, _ in faults)
                message = fault if is_general else f"rank {rank}: {fault}"
                raise UserError(message) if is_users else RunError(message)
        return result

    def tick(self) -> None:
        self.watchdog.tick()

    def slow(self, seconds: float = SLOW_WORK_SECONDS) -> AbstractContextManager[None]:
        return self.watchdog.allowing(seconds)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        with self._naming_lost_ranks(), self.watchdog.waiting():
            yield

    def leave(self, error: BaseException) -> None:
        """Ends the process after a fault. Horovod's own exit would wait for the others."""
        if self.has_shared_fault:
            if self.leads:
                log.critical("%s", error)
            self.gather(None)  # the first exit makes a launcher kill the rest
        elif isinstance(error, Regroup):  # it names the rank itself
            log.critical("%s", error)
        else:
            log.critical("rank %d: %s", self.rank, error)
        sys.stderr.flush()
        os._exit(2 if isinstance(error, UserError | ParameterError) else 1)

    def _join(self) -> None:
        try:
            self.hvd.init()
        except ValueError as error:
            raise RunError(f"the workers did not find each other: {error}") from None
        self.rank, self.size = self.hvd.rank(), self.hvd.size()
        self.local_size = self.hvd.local_size()
        log.setLevel(self._log_level if self.leads else logging.ERROR)
        self.watchdog = Watchdog(self.rank, self.size, self.timeout, not self.is_elastic)

    @contextmanager
    def _naming_lost_ranks(self) -> Iterator[None]:
        """Turns a collective's failure into a `Regroup` that says which ranks are gone."""
        try:
            yield
        except tf.errors.OpError as error:
            if is_out_of_memory(error) or "horovod" not in error.message.lower():
                raise
            lost = " and ".join(f"rank {rank}" for rank in self.watchdog.roll_call())
            # If all still answer, the fault is in what joins them, and only it knows why.
            cause = lost or f"another worker ({' '.join(error.message.split())})"
            raise Regroup(
                f"rank {self.rank} lost contact with {cause}; "
                "the same command resumes from the last checkpoint"
            ) from None
