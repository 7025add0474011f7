"""The real libraries, in their local and offline modes."""

import json
import sys

import pytest

import nmt
from tests.support import write_config

pytestmark = pytest.mark.usefixtures("eager")


@pytest.fixture
def config(tmp_path, tmp_path_factory, corpus, monkeypatch):
    database = tmp_path_factory.getbasetemp() / "mlflow.db"  # shared, as making one is slow
    variables = {
        "MLFLOW_TRACKING_URI": f"sqlite:///{database}",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "WANDB_MODE": "offline",
        "WANDB_ERROR_REPORTING": "false",
        **{f"WANDB_{kind}_DIR": str(tmp_path / kind) for kind in ("CONFIG", "CACHE", "DATA")},
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    keys = {"trackers": ["mlflow", "wandb"], "save_summary_steps": 1}
    params = {"maximum_decoding_length": 2}
    return write_config(
        tmp_path, corpus, True, params=params, train=keys, eval={"scorers": ["chrf++"]}
    )


def wandb_rows(folder):
    """What offline runs would upload, each row with its run's ID. The files are LevelDB logs."""
    from wandb.proto.wandb_internal_pb2 import Record

    for path in sorted(folder.glob("wandb/offline-run-*/run-*.wandb")):
        content, place = path.read_bytes(), 7
        assert len(content) < 2**15  # one block, so that no record is split
        while place < len(content):
            size = int.from_bytes(content[place + 4 : place + 6], "little")
            items = Record.FromString(content[place + 7 : (place := place + 7 + size)]).history.item
            if row := {"".join(i.nested_key) or i.key: json.loads(i.value_json) for i in items}:
                yield path.stem.removeprefix("run-"), row


def test_a_resumed_run_continues_its_trackers_runs(config):
    import mlflow
    import wandb

    nmt.train(config, {"train.max_step": 2})
    run = nmt.train(config, {"train.max_step": 4})
    updates = [(row["step"], row["loss"]) for row in run.metrics if "eval_set" not in row]
    scores = [(row["step"], row["chrf++"]) for row in run.metrics if "eval_set" in row]
    assert [step for step, _ in updates + scores] == [1, 2, 3, 4, 2, 4]

    client = mlflow.MlflowClient()
    (tracked,) = client.search_runs([client.get_experiment_by_name("nmt").experiment_id])
    assert (tracked.info.status, tracked.data.params["params.optimizer"]) == ("FINISHED", "Adam")
    ids, rows = zip(*wandb_rows(run.folder), strict=True)
    assert len(set(ids)) == 1 and wandb.run is None and mlflow.active_run() is None
    for key, expected in (("loss", updates), ("eval/chrfpp", scores)):
        history = client.get_metric_history(tracked.info.run_id, key)
        assert sorted((point.step, point.value) for point in history) == expected
        assert [(row["step"], row[key]) for row in rows if key in row] == expected
    wandb.teardown()


def test_a_tracker_that_fails_on_the_way_does_not_end_the_run(config, monkeypatch):
    import mlflow

    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "failing")

    class DeleteTheRun(nmt.Hook):
        def on_update(self, run, metrics):
            if run.step == 2:
                ids = json.loads((run.folder / "trackers.json").read_text())
                mlflow.MlflowClient().delete_run(ids["mlflow"])

    with pytest.warns(UserWarning, match="mlflow failed.*the run goes on"):
        assert nmt.train(config, {"train.trackers": "mlflow"}, [DeleteTheRun()]).step == 4
    with pytest.raises(nmt.errors.UserError, match="did not start.*delete .*trackers.json"):
        nmt.train(config, {"train.trackers": "mlflow", "train.max_step": 5})


def test_a_missing_library_is_named_before_any_work(config, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(nmt.errors.UserError, match="pip install wandb"):
        nmt.check(config)
