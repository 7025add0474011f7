"""`train.trackers`: sends the metrics to MLflow or to Weights & Biases as well."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from nmt.console import warn
from nmt.distributed.team import Regroup
from nmt.errors import Interrupted, UserError
from nmt.evaluation.scoring import from_record
from nmt.files import write_file
from nmt.planning.compatibility import flat_keys
from nmt.training.run import Hook, Metrics, Run
from nmt.training.stage import Stage

_IDS_FILE = "trackers.json"  # so that a resumed run continues its tracker's run
_PROJECT = "nmt"  # unless the tracker's own variable names one


class _Mlflow:
    """Uses a client, so that it leaves the caller's active run alone."""

    def __init__(self, run: Run, known_id: str | None) -> None:
        import mlflow

        self.client = client = mlflow.MlflowClient()
        if known_id:
            self.id = known_id
            client.update_run(known_id, "RUNNING")
            return
        if not (experiment_id := os.environ.get("MLFLOW_EXPERIMENT_ID")):
            name = os.environ.get("MLFLOW_EXPERIMENT_NAME", _PROJECT)
            found = client.get_experiment_by_name(name)
            experiment_id = found.experiment_id if found else client.create_experiment(name)
        self.id = client.create_run(experiment_id, run_name=run.folder.resolve().name).info.run_id
        keys = flat_keys(run.config.to_dict())
        client.log_batch(self.id, params=[mlflow.entities.Param(k, str(v)) for k, v in keys])

    def log(self, step: int, values: dict[str, float]) -> None:
        from mlflow.entities import Metric

        now = int(time.time() * 1000)
        self.client.log_batch(self.id, [Metric(k, v, now, step) for k, v in values.items()])

    def close(self, outcome: str) -> None:
        self.client.set_terminated(self.id, outcome)


class _Wandb:
    def __init__(self, run: Run, known_id: str | None) -> None:
        import wandb

        self.run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", _PROJECT),
            name=os.environ.get("WANDB_NAME", run.folder.resolve().name),
            dir=os.environ.get("WANDB_DIR", run.folder),
            id=known_id,
            resume="allow",
            config=run.config.to_dict(),
            reinit="create_new",  # beside any run of the caller's
            settings=wandb.Settings(console="off"),
        )
        self.id = self.run.id
        # Its own step may never go back, and ours does when a killed run resumes.
        self.run.define_metric("*", step_metric="step")

    def log(self, step: int, values: dict[str, float]) -> None:
        self.run.log(values | {"step": step})

    def close(self, outcome: str) -> None:
        self.run.finish(exit_code=int(outcome == "FAILED"))


_TRACKERS: dict[str, type[_Mlflow | _Wandb]] = {"mlflow": _Mlflow, "wandb": _Wandb}


class Tracking(Hook):
    def __init__(self, name: str, stage: Stage, resources: ExitStack) -> None:
        self.name, self.team, self._has_failed = name, stage.team, False
        path, ids = stage.run.folder / _IDS_FILE, dict[str, Any]()
        with suppress(FileNotFoundError, ValueError, TypeError):
            ids = dict(json.loads(path.read_bytes()))
        try:
            with self.team.slow():
                self.tracker = _TRACKERS[name](stage.run, ids.get(name))
        except Exception as error:  # each library has its own, and those of its back ends
            anew = f", or delete {path} for a new run there" if name in ids else ""
            raise UserError(
                f"train.trackers: {name} did not start ({error}); check its settings{anew}"
            ) from None
        write_file(path, json.dumps(ids | {name: self.tracker.id}).encode())
        resources.push(lambda kind, error, _: self._close(stage.run, error))

    def on_summary(self, run: Run, metrics: Metrics) -> None:
        with self._warning_of_errors():
            self.tracker.log(run.step, {k: v for k, v in metrics.items() if k != "step"})

    def on_evaluation(self, run: Run, metrics: Metrics) -> None:
        name, scores = metrics["eval_set"], from_record(metrics).metrics
        with self._warning_of_errors():  # "+" is no character of MLflow's names
            self.tracker.log(run.step, {f"{name}/{k.replace('+', 'p')}": scores[k] for k in scores})

    def _close(self, run: Run, error: BaseException | None) -> None:
        if error and not isinstance(error, Interrupted | Regroup):
            outcome = "FAILED"
        else:
            outcome = "FINISHED" if run.is_finished else "KILLED"
        with self._warning_of_errors():
            self.tracker.close(outcome)

    @contextmanager
    def _warning_of_errors(self) -> Iterator[None]:
        try:
            with self.team.slow():
                yield
        except Exception as error:
            if not self._has_failed:
                warn(f"{self.name} failed ({error}); the run goes on, and metrics.jsonl has all")
            self._has_failed = True
