"""The training loop. It only makes updates: evaluating, saving and reporting are hooks."""

import time
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any, TypeVar

from nmt.batching.shards import WorkerShard
from nmt.checkpoints.checkpoint import NonFiniteWeights
from nmt.checkpoints.run_folder import RunFolder
from nmt.console import log
from nmt.distributed.team import Regroup, Team
from nmt.errors import Interrupted, RunError
from nmt.planning.plan import Plan
from nmt.planning.sizing import Sizing
from nmt.runtime.out_of_memory import is_out_of_memory
from nmt.runtime.process import Process
from nmt.training import divergence
from nmt.training.backups import BackupLearner
from nmt.training.hooks.assembly import add_own_hooks
from nmt.training.hooks.saving import Saver, Saving
from nmt.training.learner import Learner
from nmt.training.meter import Meter
from nmt.training.run import CallersHooks, Run, StateLost
from nmt.training.stage import Stage

T = TypeVar("T")


def train_stage(
    plan: Plan, sizing: Sizing, run: Run, callers: CallersHooks, process: Process, team: Team
) -> bool:
    """Returns whether another stage follows, which must resume from the checkpoint."""
    folder = RunFolder(run.folder)
    try:
        learner = _learner(plan, sizing, team)
        with process.deferred_signals() as check_signals, ExitStack() as resources:
            stage = Stage(run, learner, sizing, callers, check_signals)
            saving = add_own_hooks(stage, resources, process.began)
            resources.callback(learner.close)
            return _train_and_save(stage, saving)
    except OSError as error:
        last = divergence.naming(max(folder.steps(), default=None), folder)
        reason = f"cannot write in {folder.path}: {error.strerror or error}"
        raise RunError(f"{reason}. {last}; make room or allow writing, and run again") from None
    except NonFiniteWeights as error:
        raise RunError(divergence.go_back(plan, folder, str(error))) from None
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        last = divergence.naming(max(folder.steps(), default=None), folder)
        raise StateLost(
            f"out of memory after step {run.step:,}, where a smaller batch does not help. {last}; "
            "free the device, or try optimizer: Adafactor or params.freeze_variables"
        ) from None


def _loop(stage: Stage, updates: Iterator[WorkerShard]) -> None:
    meter = Meter(stage.plan)
    while True:
        stage.confer()
        stage.tell("between_updates")
        if stage.is_over:
            return
        _update(stage, next(updates), meter)


def _update(stage: Stage, update: WorkerShard, meter: Meter) -> None:
    plan, learner, started = stage.plan, stage.learner, time.perf_counter()
    after = replace(stage.progress, step=stage.progress.step + 1, cursor=update.whole.next_cursor)
    is_due = after.step % plan.config.train.save_summary_steps == 0
    is_first = after.step - 1 == plan.stage_schedule.start_of(plan.stage_schedule.number)
    is_summary = is_due or is_first or bool(plan.reached_end(after))
    between = stage.check_signals if stage.team.size == 1 else stage.team.tick
    with stage.recording(is_summary):
        while (result := learner.learn(update, between)).retry:
            _skip(stage, f"overflow at loss scale {float(result.loss_scale):g}; trying a lower one")
    if result.skipped:
        _skip(stage, "the loss or a gradient is not finite; going on to the next batch")
        stage.advance(cursor=after.cursor, skipped_in_a_row=after.skipped_in_a_row + 1)
        divergence.stop_if_hopeless(stage)
        return
    stage.advance(step=after.step, cursor=after.cursor, skipped_in_a_row=0, late=learner.late)
    loss, seconds = learner.loss_per_token(learner.learned, result), time.perf_counter() - started
    metrics = meter.measure(
        stage.progress,
        learner.learned,
        result,
        loss,
        seconds,
        is_summary,
        learner.reduction_seconds,
    )
    metrics |= stage.corpus_losses() if is_summary else {}
    stage.tell("on_update", metrics)
    if is_summary:
        stage.tell("on_summary", metrics)


def _skip(stage: Stage, reason: str) -> None:
    stage.advance(skipped=stage.progress.skipped + 1)
    step, count = stage.progress.step, stage.progress.skipped
    log.info("Skipped an update after step %d (%d so far): %s", step, count, reason)


def _train_and_save(stage: Stage, saving: Saving) -> bool:
    """However the loop ends, its last whole update is kept."""
    stopped = "Stopped after step %s; the same command resumes the run"
    try:
        drafts = stage.plan.stream._drafts(stage.progress.cursor)
        with closing(_prefetched(map(stage.learner._deal, drafts))) as updates:
            _loop(stage, updates)
        saving.save()
        if not stage.reason_to_end and not stage.run.is_stopped:
            stage.confer()  # a signal must not end with this stage
            log.info(
                "Stage %d ends at step %s",
                stage.plan.stage_schedule.number + 1,
                f"{stage.run.step:,}",
            )
            return True
    except Regroup as change:
        change.step = stage.progress.step
        change.save = lambda folder: Saver(folder, stage.learner, None).save(stage.progress)
        raise
    except Interrupted:
        saving.save()
        log.info(stopped, f"{stage.run.step:,}")
        raise
    if not stage.reason_to_end:
        log.info(stopped, f"{stage.run.step:,}")
    elif not stage.run.step:
        raise RunError("no update was finite; check the data, and lower the rate")
    else:
        stage.run.is_finished = True
        log.info("Finished at step %s: %s", f"{stage.run.step:,}", stage.reason_to_end)
    return False


def _learner(plan: Plan, sizing: Sizing, team: Team) -> Learner:
    kind: Any = BackupLearner if plan.backups else Learner
    try:
        with team.slow(), team.waiting():  # for rank 0's weights
            return kind(plan, sizing.rows, team)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise RunError("out of memory for the weights and the optimizer; free the device") from None


def _prefetched(items: Iterator[T]) -> Generator[T, None, None]:
    """Prepares each item while the one before is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
