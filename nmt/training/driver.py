"""Takes a run from its folder to its end: through its stages, and through changes of workers."""

import gc
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from functools import partial

from nmt.checkpoints.averaging import average_checkpoints
from nmt.checkpoints.best import Best
from nmt.checkpoints.run_folder import RunFolder
from nmt.checkpoints.safekeeping import make_way_for_a_new_run, write_resolved_config
from nmt.checkpoints.stored_settings import EARLIER_SET
from nmt.console import log, warn
from nmt.corpus.input_files import input_files
from nmt.corpus.leaks import leaks
from nmt.distributed.team import Regroup, Team
from nmt.planning import describe
from nmt.planning.job import Job, fit
from nmt.planning.plan import Plan
from nmt.planning.precision import with_precision
from nmt.planning.shared_plan import shared_plan
from nmt.runtime.allocator import release_freed_memory
from nmt.runtime.gpus import gpu_identity, refuse_shared_gpus, warn_of_unusable_card
from nmt.runtime.process import Process, ordered_sums
from nmt.training.run import CallersHooks, Run, StateLost

_HARMLESS_LEAK = 0.01  # of a validation set; a few short sentences recur in any corpus


class Driver:
    def __init__(self, job: Job, process: Process, team: Team, callers: CallersHooks) -> None:
        self.job, self.process, self.team, self.callers = job, process, team, callers
        self.folder = job.folder
        self.run = Run(self.folder.path, job.request.config)
        self._went_back_to: list[int] | None = None  # the checkpoints when memory last ran out

    def train(self) -> Run:
        """Trains to the end. A change of stage or of workers is a save and an exact resume."""
        team, folder = self.team, self.folder
        reached = 0  # the last step that this worker made in an earlier team
        save: Callable[[RunFolder], None] | None = None  # writes the state of that step
        while True:
            try:
                if team.size > 1:  # in each new team, so that its old and new workers keep in step
                    team.together(partial(refuse_shared_gpus, team.gather(gpu_identity())))
                with ExitStack() as lock:
                    self._as_leader(lambda: lock.enter_context(folder.locked()))
                    # Every worker makes this call, also a new one that has nothing to save.
                    self._as_leader(partial(save, folder) if save else lambda: None)
                    save = None
                    self._train_all_stages(reached)
                self.callers.tell("on_end", self.run)
                return self.run
            except Regroup as change:
                if not team.is_elastic:
                    raise
                save = change.save or save
                reached = max(reached, change.step)
            team.regroup()

    def _train_all_stages(self, reached: int) -> None:
        goes_on = True
        while goes_on:
            plan = shared_plan(self.team, self.job.request.config, self._plan)
            self.run.config, self.run.step = plan.config, plan.start.step
            if not plan.start.step and self.team.highest([reached])[0]:
                self.team.fail(
                    "the run's state was lost with rank 0's host; restore its run folder"
                )
            if plan.is_finished:
                self._say_finished(plan)
            goes_on = not plan.is_finished and self._train(plan)
            _free_the_model()  # to make room for the next, or for the average
        if self.run.is_finished:
            self._as_leader(self._average)

    def _plan(self) -> Plan:
        _free_the_model()  # of an earlier team
        plan = self.job.plan(self.folder.latest(for_training=True, set_aside=True), self.team)
        for leak in leaks(plan.texts, plan.given_eval_sets, _HARMLESS_LEAK):
            warn(leak)
        if self.folder.steps():
            Best(self.folder, plan.best_set, plan.config.eval.metric).mend(plan.start)
        return plan

    def _train(self, plan: Plan) -> bool:
        """Trains one stage. Returns True if the run goes on, from its last checkpoint."""
        config, team = plan.config, self.team
        has_budget = bool(config.train.memory_budget)
        device = team.together(lambda: self.process.start(config.data.cache_dir, has_budget))
        team.together(warn_of_unusable_card)
        device = device.shared_by(team.local_size)
        plan = with_precision(plan, device, team)
        self.run.config = plan.config
        sizing = team.together(lambda: fit(plan, device))
        log.info("%s", describe.table(describe.overview(plan, sizing, device)))
        self._as_leader(lambda: self._prepare_folder(plan))
        if not has_budget:  # a block that is kept can end up held twice
            self.process.suit_step_size(sizing.parts["activations"] + sizing.parts["gradients"])
        from nmt.training.loop import train_stage  # it imports TensorFlow, which has now started

        try:
            with ordered_sums() if config.train.deterministic else nullcontext():
                return train_stage(plan, sizing, self.run, self.callers, self.process, team)
        except StateLost:
            # Only a lone worker can go back, and only once to the same checkpoint.
            if team.size > 1 or self._went_back_to == self.folder.steps():
                raise
        self._went_back_to = self.folder.steps()
        warn(f"out of memory after step {self.run.step:,}; going back to the last checkpoint")
        return True

    def _prepare_folder(self, plan: Plan) -> None:
        if not self.folder.steps():
            models = [model.path for model in (plan.initial, plan.resumed) if model]
            make_way_for_a_new_run(self.folder.path, [*models, *input_files(self.job.request)])
        write_resolved_config(self.folder.path, plan.config)

    def _say_finished(self, plan: Plan) -> None:
        self.run.is_finished = True
        reason = plan.reason_to_end(plan.start)
        log.info("The run is finished, at step %s: %s", f"{plan.start.step:,}", reason)
        for key, _, origin in plan.settings:
            if origin == EARLIER_SET and key in ("train.max_step", "train.max_epochs"):
                log.info("%s is from %s; --set %s=null removes it", key, origin, key)
        if changes := "; ".join(plan.changes):
            warn(f"nothing was trained with these changes, since the run is finished: {changes}")

    def _average(self) -> None:
        if steps := self.run.config.train.steps_to_average(self.folder.steps()):
            average_checkpoints(self.folder, steps, len(steps), self.folder.path / "avg")

    def _as_leader(self, work: Callable[[], object]) -> None:
        """Rank 0 does it, and its faults stop all workers."""
        self.team.together(lambda: self.team.leads and work())


def _free_the_model() -> None:
    gc.collect()
    release_freed_memory()
