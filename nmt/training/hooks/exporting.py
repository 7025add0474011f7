"""`eval.export_on_best` and `eval.exporters`: the exports that follow an evaluation."""

from collections.abc import Container
from pathlib import Path

from nmt.checkpoints.stored_model import ModelInMemory
from nmt.console import warn
from nmt.errors import RunError
from nmt.files import recover, remove_folder
from nmt.interop.export import export
from nmt.model.transformer import Transformer
from nmt.training.learner import Learner
from nmt.training.run import Hook, Metrics, Run
from nmt.training.stage import Stage


class Exporting(Hook):
    def __init__(self, stage: Stage) -> None:
        self.stage = stage

    def on_evaluation(self, run: Run, metrics: Metrics) -> None:
        stage = self.stage
        if metrics["eval_set"] != stage.plan.best_set:
            return
        evaluated = {record["step"] for record in stage.progress.evaluations}
        for name in self._due_folders():
            with stage.team.slow():
                export_best(stage.learner, run.folder, run.step, evaluated, name)

    def _due_folders(self) -> list[str]:
        """They are named as in OpenNMT-tf."""
        plan, progress = self.stage.plan, self.stage.progress
        metric, exporters = plan.config.eval.export_on_best, plan.config.eval.exporters
        is_end = self.stage.reason_to_end or plan.lost_patience(progress)
        due = {
            "": metric and progress.is_best(plan.best_set, metric),
            "latest": "last" in exporters,
            "best": "best" in exporters and progress.is_best(plan.best_set, "loss"),
            "final": "final" in exporters and is_end,
        }
        return [name for name, is_due in due.items() if is_due]


def export_best(
    learner: Learner,
    run_folder: Path,
    step: int,
    evaluated: Container[int] = range(2**62),
    subfolder: str = "",
) -> None:
    """Removes older exports only at `evaluated` steps: TF Serving's users number theirs too."""
    plan, folder = learner.plan, run_folder / "export" / subfolder
    pairs = plan.eval_sets.get(plan.best_set) or next(iter(plan.eval_sets.values()))
    config, sentences = plan.config.eval, [pair.source for pair in pairs]
    stored = ModelInMemory(run_folder, plan.layout.config, plan.codec, learner.tensors()[0], step)
    stored.hub_name = plan.hub_name
    recover(folder, r"\.?\d+(\.previous)?")
    model = learner.model.for_inference()
    if (
        plan.layout != plan.layout.plain or model.quantized
    ) and config.export_format == "saved_model":
        model = Transformer(stored.layout, stored.weight)  # its graph is made of this one's weights
    try:
        with learner.train_op.averaged():
            export(stored, model, config.export_format, folder / str(step), plan.config, sentences)
    except RunError as error:  # no reason to lose the run
        warn(f"at step {step:,} {error}")
        return
    steps = sorted(int(path.name) for path in folder.iterdir() if path.name.isdecimal())
    for old in [number for number in steps if number in evaluated][: -config.max_exports_to_keep]:
        remove_folder(folder / str(old))
