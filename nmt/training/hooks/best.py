"""Writes `best/` whenever an evaluation beats what it holds."""

from nmt.checkpoints.best import Best
from nmt.training.hooks.saving import write_state
from nmt.training.run import Hook, Metrics, Run
from nmt.training.stage import Stage


class KeepingBest(Hook):
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.best = Best(stage.folder, stage.plan.best_set, stage.plan.config.eval.metric)

    def on_evaluation(self, run: Run, metrics: Metrics) -> None:
        stage, best = self.stage, self.best
        if metrics["eval_set"] != best.eval_set:
            return
        held = best.held(stage.progress)
        if held is None:
            best.make_way(f"has no {best.metric} on today's {best.eval_set} set")
        if held is None or best.merits(stage.progress)[run.step] > held:
            write_state(best.path, stage.learner, stage.progress)
