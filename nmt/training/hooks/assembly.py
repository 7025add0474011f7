"""The run's own hooks, in the order in which they hear of each event."""

from contextlib import ExitStack

from nmt.training.hooks.agreement import Agreement
from nmt.training.hooks.best import KeepingBest
from nmt.training.hooks.console import Console
from nmt.training.hooks.early_stopping import EarlyStopping
from nmt.training.hooks.evaluating import Evaluating
from nmt.training.hooks.exporting import Exporting
from nmt.training.hooks.metrics_file import MetricsFile
from nmt.training.hooks.saving import Saving
from nmt.training.hooks.tensorboard import TensorBoard
from nmt.training.hooks.trackers import Tracking
from nmt.training.stage import Stage


def add_own_hooks(stage: Stage, resources: ExitStack, began: float) -> Saving:
    """Every worker evaluates and decides alike; only rank 0 writes."""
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
    stage.hooks += [agreement, EarlyStopping(stage), evaluating, saving]
    return saving
