"""The training loop. It only makes updates: evaluating, saving and reporting are hooks."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from nmt.batching.shards import WorkerShard
from nmt.checkpoints.checkpoint import NonFiniteWeights
from nmt.checkpoints.run_folder import RunFolder
from nmt.console import log
from nmt.distributed.team import Regroup, Team
from nmt.errors import Interrupted, RunError
from nmt.planning.plan import Plan
from nmt.planning.sizing import Sizing
from nmt.runtime.out_of_memory import is_out_of_memory
from nmt.runtime.process import Process, deferred_signals
from nmt.training import divergence
from nmt.training.backups import BackupLearner
from nmt.training.hooks.agreement import Agreement
from nmt.training.hooks.evaluating import Evaluating
from nmt.training.hooks.exporting import Exporting
from nmt.training.hooks.reporting import Console, Meter, MetricsFile, TensorBoard
from nmt.training.hooks.saving import KeepingBest, Saving, save_checkpoint
from nmt.training.hooks.trackers import Tracking
from nmt.training.learner import Learner
from nmt.training.run import CallersHooks, Run, StateLost
from nmt.training.stage import Stage

_STOPPED = "Stopped after step %s; the same command resumes the run"


def train_stage(
    plan: Plan, sizing: Sizing, run: Run, callers: CallersHooks, process: Process, team: Team
) -> bool:
    """Trains until the stage is over. Returns True if another stage follows."""
    folder = RunFolder(run.folder)
    try:
        learner = _build_learner(plan, sizing, team)
        with deferred_signals(process.is_ours) as check_signals, ExitStack() as resources:
            stage = Stage(run, learner, sizing, callers, check_signals)
            saving = _add_hooks(stage, resources, process.began)
            resources.callback(learner.close)
            return _train_and_save(stage, saving)
    except OSError as error:
        reason = f"cannot write in {folder.path}: {error.strerror or error}"
        last = divergence.describe_last_checkpoint(folder)
        raise RunError(f"{reason}. {last}; make room or allow writing, and run again") from None
    except NonFiniteWeights as error:
        raise RunError(divergence.go_back(plan, folder, str(error))) from None
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        last = divergence.describe_last_checkpoint(folder)
        raise StateLost(
            f"out of memory after step {run.step:,}, where a smaller batch does not help. {last}; "
            "free the device, or try optimizer: Adafactor or params.freeze_variables"
        ) from None


def _train_and_save(stage: Stage, saving: Saving) -> bool:
    """Runs the loop, and keeps its last whole update however it ends."""
    try:
        _loop(stage)
        saving.save()
        return _conclude(stage)
    except Regroup as change:  # it is not yet known which worker will be rank 0
        if stage.progress.step:
            change.step = stage.progress.step
            change.save = partial(save_checkpoint, learner=stage.learner, progress=stage.progress)
        raise
    except Interrupted:
        saving.save()
        log.info(_STOPPED, f"{stage.run.step:,}")
        raise


def _loop(stage: Stage) -> None:
    meter = Meter(stage.learner)
    shards = map(stage.learner.shard, stage.plan.stream.updates(stage.progress.cursor))
    with ThreadPoolExecutor(1) as pool:  # builds each shard while the one before is in use
        coming = pool.submit(next, shards)
        while True:
            stage.check_interruptions()
            stage.tell("between_updates")  # hooks evaluate and save here
            if stage.is_over:
                return
            shard = coming.result()
            coming = pool.submit(next, shards)  # if there is none, the stage is over first
            _update(stage, shard, meter)


def _update(stage: Stage, shard: WorkerShard, meter: Meter) -> None:
    """Makes one update, or skips it if it is not finite, and tells the hooks."""
    plan, learner, started = stage.plan, stage.learner, time.perf_counter()
    step, cursor = stage.progress.step + 1, shard.update.next_cursor
    is_first = stage.progress.step == plan.stage_schedule.start_of(plan.stage_schedule.number)
    is_last = bool(plan.reached_end(replace(stage.progress, step=step, cursor=cursor)))
    is_summary = is_first or is_last or step % plan.config.train.save_summary_steps == 0
    # Several workers can only stop together, so they answer signals between updates.
    between_micro_batches = stage.check_signals if stage.team.size == 1 else stage.team.tick
    with stage.recording(is_summary):
        result = learner.learn(shard, between_micro_batches)
        while result.retry:
            _skip(stage, f"overflow at loss scale {float(result.loss_scale):g}; trying a lower one")
            result = learner.learn(shard, between_micro_batches)
    if result.skipped:
        _skip(stage, "the loss or a gradient is not finite; going on to the next batch")
        stage.advance(cursor=cursor, skipped_in_a_row=stage.progress.skipped_in_a_row + 1)
        divergence.stop_if_hopeless(stage)
        return

    stage.advance(step=step, cursor=cursor, skipped_in_a_row=0, late=learner.late)
    metrics = meter.measure(stage.progress, result, time.perf_counter() - started, is_summary)
    if is_summary:
        metrics |= stage.corpus_losses()
    stage.tell("on_update", metrics)
    if is_summary:
        stage.tell("on_summary", metrics)


def _skip(stage: Stage, reason: str) -> None:
    stage.advance(skipped=stage.progress.skipped + 1)
    step, count = stage.progress.step, stage.progress.skipped
    log.info("Skipped an update after step %d (%d so far): %s", step, count, reason)


def _conclude(stage: Stage) -> bool:
    """Says why the loop has ended. Returns True if another stage follows."""
    run, step = stage.run, f"{stage.run.step:,}"
    if stage.reason_to_end:
        if not run.step:
            raise RunError("no update was finite; check the data, and lower the rate")
        run.is_finished = True
        log.info("Finished at step %s: %s", step, stage.reason_to_end)
        return False
    if run.is_stopped:
        log.info(_STOPPED, step)
        return False
    stage.check_interruptions()  # or a signal would be lost with this stage
    log.info("Stage %d ends at step %s", stage.plan.stage_schedule.number + 1, step)
    return True


def _build_learner(plan: Plan, sizing: Sizing, team: Team) -> Learner:
    learner_class: Any = BackupLearner if plan.backups else Learner
    try:
        with team.slow(), team.waiting():  # for rank 0's weights
            return learner_class(plan, sizing.rows, team)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise RunError("out of memory for the weights and the optimizer; free the device") from None


def _add_hooks(stage: Stage, resources: ExitStack, began: float) -> Saving:
    """Adds them in the order in which they hear of events. Only rank 0 has those that write."""
    plan, folder, agreement = stage.plan, stage.folder.path, Agreement(stage.learner)
    if stage.team.leads:
        events = TensorBoard(plan, folder, resources)
        stage.recording = events.recording
        stage.hooks += [Console(plan, resources), MetricsFile(folder, plan.start, began), events]
        stage.hooks += [Tracking(name, stage, resources) for name in plan.config.train.trackers]
        stage.hooks += [KeepingBest(stage), Exporting(stage)]
    saving = Saving(stage, agreement)
    evaluating = Evaluating(stage)
    stage.corpus_losses = evaluating.corpus_losses
    stage.hooks += [agreement, evaluating, saving]
    return saving
