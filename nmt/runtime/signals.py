"""Turns SIGTERM and Ctrl-C into a request that the loop answers between two steps."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from nmt.errors import Interrupted

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def deferred_signals(owns_process: bool = True) -> Iterator[Callable[[], None]]:
    """Yields a function that raises `Interrupted` once a signal came.

    With `owns_process`, a second Ctrl-C ends the process. Without, it goes to the earlier handler,
    and a signal that came after the last check is raised at the end, so that it is not lost.
    """
    received: list[int] = []

    def note(number: int, _: object) -> None:
        received.append(number)
        if number == signal.SIGINT:
            signal.signal(number, signal.SIG_DFL if owns_process else previous[signal.SIGINT])

    def check() -> None:
        if received:
            raise Interrupted(received[0])

    handled = _SIGNALS if threading.current_thread() is threading.main_thread() else ()
    # A handler that native code installed could not be put back.
    previous = {
        number: signal.signal(number, note)
        for number in handled
        if signal.getsignal(number) is not None
    }
    try:
        yield check
        if not owns_process:
            check()
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
