"""The library: `nmt.train`, `nmt.check` and `nmt.load`. docs/api.md has examples.

A config is a path, a dict, or a list of them, of which the later win. `overrides` wins over all,
and may have dotted keys. Faults raise the exceptions of `nmt.errors`.
"""

import os
import signal
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from nmt.config.layers import Source
from nmt.config.resolver import Reading, ResolvedConfig, resolve, users_layers
from nmt.distributed.team import Team
from nmt.errors import Interrupted, UserError
from nmt.evaluation.scorers import CallersScorer, checked_scorers
from nmt.inference.loaded_model import Model
from nmt.planning import checking
from nmt.planning.checking import CheckedPlan
from nmt.planning.job import Job
from nmt.runtime.exceptions import as_our_errors
from nmt.runtime.machine import is_one_of_several
from nmt.runtime.process import LibraryProcess
from nmt.training.driver import Driver
from nmt.training.run import CallersHooks, Hook, Run

__all__ = ["CheckedPlan", "Hook", "Model", "Run", "check", "load", "train"]

_Config = Source | Sequence[Source]
_Path = str | os.PathLike[str]


class _CtrlC(Interrupted, KeyboardInterrupt):
    """Whoever catches either of the two catches this."""


def train(
    config: _Config,
    overrides: Mapping[str, Any] | None = None,
    hooks: Iterable[Hook] = (),
    *,
    data_dir: _Path | None = None,
    scorers: Mapping[str, CallersScorer] | None = None,
) -> Run:
    """Trains a new run, or resumes the one in `model_dir`, until it is finished or stopped.

    Each of `scorers` is called with a validation set's sources, translations and references.
    """
    if is_one_of_several():
        raise UserError("this process is one of several ranks; use nmt-main train --horovod")
    callers = CallersHooks(hooks, checked_scorers(scorers))
    try:
        with as_our_errors(), LibraryProcess() as process:
            job = Job(_request(config, overrides, data_dir), scorers=list(callers.scorers))
            run = Driver(job, process, Team(), callers).train()
    except Interrupted as interruption:
        if interruption.signal_number == signal.SIGINT:
            raise _CtrlC(signal.SIGINT) from None
        raise
    if callers.failure:
        raise callers.failure
    return run


def check(
    config: _Config,
    overrides: Mapping[str, Any] | None = None,
    *,
    data_dir: _Path | None = None,
    device: str | None = None,
    scorers: Mapping[str, CallersScorer] | None = None,
) -> CheckedPlan:
    """Does all that `train` would before step 1, but writes nothing in the run folder.

    `device` names a card to plan for, such as `rtx3060`, in place of this machine's device.
    """
    with as_our_errors(), LibraryProcess() as process:
        job = Job(_request(config, overrides, data_dir), scorers=list(checked_scorers(scorers)))
        return checking.check(job, process, card=device)


def load(source: _Path, overrides: Mapping[str, Any] | None = None) -> Model:
    """Opens a run's latest checkpoint, a checkpoint, a Hugging Face model or an export."""
    if not isinstance(source, str | os.PathLike):  # such as `best` of a run without validation
        raise UserError(f"source: expected a model's path or name, not {source!r}; try run.folder")
    with as_our_errors():
        return Model(os.fspath(source), _request([], overrides))


def _request(
    config: _Config, overrides: Mapping[str, Any] | None, data_dir: _Path | None = None
) -> ResolvedConfig:
    reading = Reading(data_dir=os.fspath(data_dir) if data_dir else None)
    return resolve(users_layers(config, overrides), reading)
