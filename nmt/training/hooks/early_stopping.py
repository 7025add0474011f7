"""Ends a run whose scores have stopped improving."""

from nmt.training.run import Hook, Metrics, Run
from nmt.training.stage import Stage


class EarlyStopping(Hook):
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        stage.ending = stage.plan.lost_patience(stage.progress)  # the patience may be less now

    def on_evaluation(self, run: Run, metrics: Metrics) -> None:
        self.stage.ending = self.stage.plan.lost_patience(self.stage.progress)
