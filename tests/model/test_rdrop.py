import numpy as np
import pytest
import tensorflow as tf

from nmt.batching.updates import Cursor
from nmt.errors import UserError
from nmt.model.rdrop import rdrop_loss
from nmt.training.learner import Learner
from tests.model.test_transformer import PACKED
from tests.support import plan_of, train_eagerly, weights_of
from tests.training.test_splits import SGD, flat_weights, learn, uneven_corpus


def by_the_paper(states, matrix, bias, labels, weights, smoothing, alpha):
    logs = tf.nn.log_softmax(tf.matmul(states, matrix, transpose_b=True) + bias)
    wanted = tf.one_hot(labels, 11, 1 - smoothing, smoothing / 10)
    (p, q), (own, _) = tf.split(logs, 2), tf.split(weights, 2)
    both_ways = tf.reduce_sum(tf.exp(p) * (p - q) + tf.exp(q) * (q - p), -1)
    entropies = -tf.reduce_sum(wanted * logs, -1)
    return (tf.reduce_sum(weights * entropies) + alpha / 2 * tf.reduce_sum(own * both_ways)) / 2


@pytest.mark.parametrize("is_whole", [False, True])
def test_the_loss_and_its_gradients_are_the_papers(monkeypatch, is_whole):
    for name in ("_whole_loss_chunk", "loss_chunk_size"):
        monkeypatch.setattr(f"nmt.model.rdrop.{name}", lambda *_: 6)  # the last one is padded
    random = np.random.default_rng(0)
    sources = [tf.constant(random.normal(size=s), tf.float32) for s in ((14, 4), (11, 4), (11,))]
    labels = tf.constant(np.tile(random.integers(0, 11, 7), 2), tf.int32)
    weights = tf.constant([1, 0, 0.5, 2, 1, 1, 3] * 2, tf.float32)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(sources)
        ours = 3 * rdrop_loss(*sources, labels, weights, 0.1, True, alpha=5, is_whole=is_whole)
        theirs = 3 * by_the_paper(*sources, labels, weights, 0.1, 5)
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)
    for pair in zip(tape.gradient(ours, sources), tape.gradient(theirs, sources), strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-4, atol=1e-4)


def test_half_precision_pads_the_vocabulary_to_no_effect():
    random = np.random.default_rng(0)
    sources = [tf.constant(random.normal(size=s), tf.float32) for s in ((4, 4), (11, 4), (11,))]
    others = *sources[1:], tf.constant([3, 10] * 2), tf.ones(4), 0.1
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(sources)
        ours = rdrop_loss(tf.cast(sources[0], tf.float16), *others, True, alpha=5, is_whole=True)
        theirs = by_the_paper(sources[0], *others, 5)
    for pair in zip(tape.gradient(ours, sources), tape.gradient(theirs, sources), strict=True):
        np.testing.assert_allclose(*pair, atol=0.02)


def test_only_dropout_makes_the_passes_disagree(make_model):
    model = make_model(dropout=0.3)
    np.testing.assert_allclose(model.loss(PACKED, 0.1, rdrop=5), model.loss(PACKED, 0.1), rtol=1e-5)
    low, high = (model.loss(PACKED, 0.1, True, rdrop=alpha) for alpha in (1, 5))
    assert high > 1.1 * low


def test_any_micro_batch_gives_the_same_update(tmp_path):
    keys = {"params": SGD | {"rdrop": 5}, "train": {"effective_batch_size": 300}}
    learner = Learner(plan_of(tmp_path, tmp_path, data=uneven_corpus(tmp_path), **keys), 1)
    update, weights = next(learner.plan.stream.updates(Cursor())), learner.model.weights.values()
    start, outcomes = [weight.numpy() for weight in weights], []
    for learner.rows in (1, 3):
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
