"""One rank of `nmt-main`, with what $MISHAPS says: {"RANK or HOST": [kind, step]}.

With $OWN_FOLDERS, each rank works in the folder of its number, as on a machine of its own.
"""

import json
import os
import signal
import sys
import time

import cloudpickle

from nmt.cli import main
from nmt.runtime.start import quiet_tensorflow


def arrange(kind, step):
    with quiet_tensorflow() as tf:
        from nmt.training.hooks import saving
        from nmt.training.learner import Learner
        from nmt.training.micro_batching import MicroBatcher
    accumulate, learn, write = MicroBatcher.accumulate, Learner.learn, saving.write_checkpoint

    def out_of_memory(_):
        raise tf.errors.ResourceExhaustedError(None, None, "out of memory")

    def with_mishap(self, shard, between):
        if int(self.train_op.step) == step:
            if kind in ("SIGKILL", "SIGSTOP", "SIGTERM"):
                os.kill(os.getpid(), getattr(signal, kind))
            elif kind == "hang":
                time.sleep(1000)
            elif kind == "memory":
                self.train_op.accumulate = out_of_memory
            elif kind == "drift":
                self.model.weights["decoder/norm/gamma"].assign_add([0.5] * 16)
            elif kind == "overflow" and not hasattr(self, "overflowed"):
                self.overflowed = shard.batches[0].weights[0, 0] = float("inf")
        return learn(self, shard, between)

    if kind == "slow save":
        saving.write_checkpoint = lambda *arguments: (time.sleep(step), write(*arguments))
    elif kind == "slow":
        MicroBatcher.accumulate = lambda *arguments: (time.sleep(step), accumulate(*arguments))
    else:
        Learner.learn = with_mishap


if __name__ == "__main__":
    cloudpickle.load = cloudpickle.loads = None  # Horovod would read objects with these
    mishaps = json.loads(os.environ.get("MISHAPS", "{}"))
    for name in (os.environ["HOROVOD_RANK"], os.environ["HOROVOD_HOSTNAME"]):
        if name in mishaps:
            arrange(*mishaps[name])
    if os.environ.get("OWN_FOLDERS"):
        os.chdir(os.environ["HOROVOD_RANK"])
    sys.exit(main())
