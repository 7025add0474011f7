"""`nmt-main` on three workers, of which rank 1 takes ten times as long over each micro-batch."""

import os
import sys
import time
from typing import Any

from nmt.cli import main
from nmt.distributed.launcher import launch
from nmt.runtime.start import quiet_tensorflow


def slow_down() -> None:
    with quiet_tensorflow():
        from nmt.optim.accumulator import Accumulator
    accumulate, calls = Accumulator.accumulate, 0

    def slowly(self: Accumulator, *batch: Any) -> Any:
        nonlocal calls
        started, loss = time.perf_counter(), accumulate(self, *batch)
        if (calls := calls + 1) > 1:  # the first call compiles
            time.sleep(9 * (time.perf_counter() - started))
        return loss

    Accumulator.accumulate = slowly  # type: ignore[method-assign]


if __name__ == "__main__":
    if "HOROVOD_RANK" not in os.environ:
        sys.exit(launch([sys.executable, *sys.argv, "--horovod"], 3))
    if os.environ["HOROVOD_RANK"] == "1":
        slow_down()
    sys.exit(main())
