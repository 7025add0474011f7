import numpy as np
import pytest
import tensorflow as tf

from nmt.batching.updates import Cursor
from nmt.errors import UserError
from nmt.model.objectives import Objective
from nmt.training.learner import Learner
from tests.model.helpers import PACKED, make_model, slow
from tests.support import plan_of, train_eagerly, weights_of
from tests.training.test_splits import SGD, flat_weights, learn, uneven_corpus


def test_only_dropout_makes_the_passes_disagree():
    model = make_model(dropout=0.3)
    once, twice = (model.loss(PACKED, Objective(0.1, rdrop)) for rdrop in (0, 5))
    np.testing.assert_allclose(twice, once, rtol=1e-5)
    low, high = (model.loss(PACKED, Objective(0.1, rdrop), dropout=True) for rdrop in (1, 5))
    assert high > 1.1 * low


@pytest.mark.parametrize("is_eager", [True, slow(False)])
def test_any_micro_batch_gives_the_same_update(tmp_path, request, is_eager):
    tf.config.run_functions_eagerly(is_eager)
    request.addfinalizer(lambda: tf.config.run_functions_eagerly(False))
    keys = {"params": SGD | {"rdrop": 5}, "train": {"effective_batch_size": 300}}
    learner = Learner(plan_of(tmp_path, tmp_path, data=uneven_corpus(tmp_path), **keys), 1)
    update, weights = next(learner.plan.stream.updates(Cursor())), learner.model.weights.values()
    start, outcomes = [weight.numpy() for weight in weights], []
    for rows in (1, 3):
        learner.micro_batcher.rows = rows
        learn(learner, update)
        outcomes.append(flat_weights(learner))
        for weight, value in zip(weights, start, strict=True):
            weight.assign(value)
    assert np.abs(outcomes[0] - flat_weights(learner)).max() > 1e-2
    np.testing.assert_allclose(*outcomes, atol=1e-5, rtol=0)


def test_a_run_uses_it_and_resumes_exactly(tmp_path, corpus):
    def weights(name, rdrop, *lengths):
        for steps in lengths:
            keys = {"params": {"rdrop": rdrop}, "train": {"max_step": steps}}
            assert train_eagerly(tmp_path / name, corpus, **keys) == 0
        return weights_of(tmp_path / name / "run/ckpt-2")["decoder/layer_0/ffn/inner/kernel"]

    whole = weights("whole", 5, 2)
    np.testing.assert_array_equal(weights("resumed", 5, 1, 2), whole)
    assert np.abs(weights("weaker", 1, 2) - whole).max() > 1e-3


@pytest.mark.parametrize(
    "params, message",
    [
        ({"dropout": 0}, "without dropout"),
        ({"optimizer": "L-BFGS", "learning_rate": None}, "rdrop"),
    ],
)
def test_it_is_refused_where_it_could_do_nothing(tmp_path, corpus, params, message):
    with pytest.raises(UserError, match=message):
        plan_of(tmp_path, corpus, params=params | {"rdrop": 5})
