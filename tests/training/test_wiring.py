"""Each setting reaches the part that carries it out. The parts have tests of their own."""

import json
from itertools import islice

import numpy as np
import pytest

import nmt
from nmt.batching.updates import Cursor
from nmt.model.objectives import Objective
from nmt.training.learner import Learner
from tests.support import plan_of, write_config, write_lines
from tests.training.test_splits import learn

pytestmark = pytest.mark.usefixtures("eager")


def first_update(plan):
    return next(plan.stream.updates(Cursor()))


def test_an_updates_loss_has_the_configs_dropout_and_smoothing(tmp_path, corpus):
    plan = plan_of(tmp_path, corpus, params={"dropout": 0.4, "label_smoothing": 0.3})
    learner, update = Learner(plan, 4), first_update(plan)
    losses = {
        (smoothing, dropout): learner.model.loss(
            update.batch(), Objective(smoothing), dropout=dropout
        )
        for smoothing, dropout in ((0.3, True), (0.3, False), (0, True))
    }
    losses = {keys: float(total) / update.tokens("target") for keys, total in losses.items()}
    loss = float(learn(learner, update).loss)
    assert [keys for keys in losses if abs(losses[keys] - loss) < 1e-5] == [(0.3, True)]


def test_the_seed_decides_the_weights_the_order_and_each_updates_masks(tmp_path, corpus):
    plans = [plan_of(tmp_path, corpus, train={"seed": seed}) for seed in (1, 2)]
    weights = [Learner(plan, 4).model.weights["embeddings/shared"].numpy() for plan in plans]
    assert not np.array_equal(*weights)
    assert not np.array_equal(*(first_update(plan).batch().labels for plan in plans))
    keys = [
        key
        for plan in plans
        for u in islice(plan.stream.updates(Cursor()), 3)
        for key in u.row_keys
    ]
    assert len(set(keys)) == len(keys)


def test_the_rows_that_fill_up_a_micro_batch_weigh_nothing(tmp_path, corpus):
    update = first_update(plan_of(tmp_path, corpus))
    batches = list(update.batch().micro_batches(3))
    assert [len(batch.weights) for batch in batches] == [3, 3] and len(update.packed) == 4
    assert sum(batch.weights.sum() for batch in batches) == update.tokens("target")


def test_held_out_and_repeated_pairs_are_not_trained_on(tmp_path):
    lines = write_lines(tmp_path / "text", [f"word{number % 50}" for number in range(60)])
    data = {"train_features_file": lines, "train_labels_file": lines, "subwords": None}
    data |= {"vocabulary_size": 99, "deduplicate": True, "hold_out": 5}
    plan = plan_of(tmp_path, tmp_path, data=data)
    examples = plan.stream.mixture.pairs(0, plan.stream.mixture.pairs_per_pass).examples()
    trained = [plan.codec.source.decode(example.source) for example in examples]
    held_out = [pair.source for pair in plan.eval_sets["held_out"]]
    assert sorted(trained + held_out) == sorted(f"word{number}" for number in range(50))


def test_the_averages_are_what_is_evaluated_and_old_checkpoints_wait_for_theirs(tmp_path, corpus):
    keys = {"moving_average_decay": 0.9, "save_checkpoints_steps": 1, "keep_checkpoint_max": 1}
    sections = {"train": keys | {"average_last_checkpoints": 3}, "eval": {"scorers": []}}
    run = nmt.train(write_config(tmp_path, corpus, with_eval=True, **sections))
    texts = [(corpus / f"val.{language}").read_text().splitlines() for language in ("en", "de")]
    assert run.metrics[-1]["loss"] == pytest.approx(nmt.load(run.folder).evaluate(*texts)["loss"])
    assert json.loads((run.folder / "avg/state.json").read_text())["averaged_steps"] == [2, 3, 4]
