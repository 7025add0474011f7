"""`eval.export_on_best` and `eval.exporters`: the exports that follow an evaluation."""

from dataclasses import replace
from pathlib import Path

from nmt.checkpoints.stored_model import ModelInMemory
from nmt.console import warn
from nmt.errors import RunError
from nmt.files import recover, remove_folder
from nmt.inference.exporting import export
from nmt.model.transformer import Transformer
from nmt.training.run import Hook, Metrics, Run
from nmt.training.stage import Stage


class Exporting(Hook):
    def __init__(self, stage: Stage) -> None:
        self.stage = stage

    def on_evaluation(self, run: Run, metrics: Metrics) -> None:
        if metrics["eval_set"] != self.stage.plan.best_set:
            return
        for name in self._due_folders():
            with self.stage.team.slow():
                self._export(run, run.folder / "export" / name)

    def _due_folders(self) -> list[str]:
        """The folders under `export/` that get an export now, named as in OpenNMT-tf."""
        plan, progress = self.stage.plan, self.stage.progress
        metric, exporters = plan.config.eval.export_on_best, plan.config.eval.exporters
        due = {
            "": metric and progress.is_best(plan.best_set, metric),
            "latest": "last" in exporters,
            "best": "best" in exporters and progress.is_best(plan.best_set, "loss"),
            "final": "final" in exporters and self.stage.reason_to_end,
        }
        return [name for name, is_due in due.items() if is_due]

    def _export(self, run: Run, folder: Path) -> None:
        learner, plan, step = self.stage.learner, self.stage.plan, run.step
        format = plan.config.eval.export_format
        pairs = plan.eval_sets.get(plan.best_set) or next(iter(plan.eval_sets.values()))
        sentences = [pair.source for pair in pairs]
        weights = learner.plain_weights()
        codec = replace(plan.codec, calibrations=self.stage.progress.calibrations)
        stored = ModelInMemory(run.folder, plan.layout.config, codec, weights, step, plan.hub_name)
        model = learner.whole_model.for_inference()
        is_plain = model.layout == stored.layout and not (model.quantized or plan.shortlist)
        recover(folder, r"\.?\d+(\.previous)?")
        try:
            with learner.train_op.averaged(), learner.translating():
                if format == "saved_model" and not is_plain:  # it holds the model's own variables
                    model = Transformer(stored.layout, stored.weight)
                export(stored, model, format, folder / str(step), plan.config, sentences)
        except RunError as error:  # no reason to lose the run
            warn(f"at step {step:,} {error}")
            return
        self._remove_old(folder)

    def _remove_old(self, folder: Path) -> None:
        """Removes only steps that were evaluated: TF Serving's users number their folders too."""
        evaluated = {record["step"] for record in self.stage.progress.evaluations}
        steps = sorted(int(path.name) for path in folder.iterdir() if path.name.isdecimal())
        ours = [step for step in steps if step in evaluated]
        for step in ours[: -self.stage.plan.config.eval.max_exports_to_keep]:
            remove_folder(folder / str(step))
