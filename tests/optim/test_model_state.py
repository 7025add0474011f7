"""State that the loss changes: it is rolled back with a dropped update, and its seeds are saved."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from nmt.optim import optimize, optimize_loss
from nmt.optim.replica import Replica

INPUTS = np.random.default_rng(0).normal(3, 1, (8, 3)).astype(np.float32)
SGD = {"optimizer": "SGD", "learning_rate": 0.1}


class Net:
    def __init__(self, var_list="variables", seed=0, **options):
        keras.utils.set_random_seed(seed)
        layers = keras.layers.Dense(4), keras.layers.BatchNormalization(), keras.layers.Dropout(0.5)
        self.model = keras.Sequential([keras.Input([3]), *layers])
        self.op, self.state = optimize_loss(
            lambda x: tf.reduce_mean(tf.square(self.model(x, training=True) - 1)),
            SGD | {"gradients_accum": 2},
            var_list=getattr(self.model, var_list),
            **options,
        )

    def bits(self):
        return [variable.numpy().tobytes() for variable in self.model.variables]


def assert_a_skip_changes_nothing(net, step):
    for _ in range(2):  # as the first update of all, and after a good one
        before = net.bits()
        assert not step(INPUTS).skipped and net.bits() != before
        assert step(INPUTS * np.nan).skipped and net.bits() == before
        step(INPUTS), step(INPUTS)
        assert all(now != then for now, then in zip(net.bits()[2:], before[2:], strict=True))


@pytest.mark.parametrize(
    ("var_list", "jit_compile"),
    [
        ("variables", True),
        ("trainable_variables", False),
        pytest.param("variables", False, marks=pytest.mark.slow),
        pytest.param("trainable_variables", True, marks=pytest.mark.slow),
    ],
)
def test_a_skipped_update_leaves_the_model_as_it_was(var_list, jit_compile):
    net = Net(var_list, jit_compile=jit_compile)
    assert_a_skip_changes_nothing(net, net.op)


def test_also_in_a_callers_graph_that_was_traced_before_the_model_was_loaded():
    net = Net("trainable_variables")
    step = tf.function(lambda x: net.op(x)).get_concrete_function(INPUTS)
    net.model.layers[1].moving_mean.assign([5] * 4)
    assert_a_skip_changes_nothing(net, lambda x: step(tf.constant(x)))


def test_also_when_functions_run_eagerly():
    tf.config.run_functions_eagerly(True)
    try:
        net = Net()
        assert_a_skip_changes_nothing(net, net.op)
    finally:
        tf.config.run_functions_eagerly(False)


def counting(change, **options):
    weight, seen = tf.Variable(1.0), tf.Variable([0.0], trainable=False)

    def loss(x):
        change(seen, x)
        return weight * x

    return optimize(loss, SGD, var_list=[weight], **options), seen


def in_a_branch(seen, x):
    if x > 0:
        seen.assign_add([1])


def in_a_loop(seen, x):
    for _ in tf.range(x):
        in_a_branch(seen, x)


@pytest.mark.parametrize(
    "change",
    [
        lambda seen, x: seen.assign_add([1], read_value=False),
        lambda seen, x: seen.scatter_nd_add([[0]], [1.0]),
        lambda seen, x: seen[0].assign(seen[0] + 1),
        lambda seen, x: seen.assign_add([2]).assign_sub([1]),
        in_a_branch,
        tf.function(in_a_loop),
    ],
)
def test_reset_undoes_any_kind_of_assignment_back_to_the_updates_start(change):
    (op, seen), one = counting(change), tf.constant(1.0)
    op(one)
    seen.assign_add([10])  # the caller's own changes between updates stay
    op.reset()
    op.accumulate(one), op.accumulate(one)
    assert seen[0] == 13
    op.reset()
    assert seen[0] == 11


def test_reset_undoes_a_micro_batch_that_failed_halfway():
    def change(seen, x):
        tf.debugging.assert_less(seen.assign_add([1]), x)

    op, seen = counting(change, jit_compile=False)
    with pytest.raises(tf.errors.InvalidArgumentError):
        op(tf.constant(0.0))
    assert seen[0] == 1
    op.reset()
    assert seen[0] == 0


def test_a_generator_and_a_variable_that_the_loss_makes_are_rolled_back():
    generator, made = tf.random.Generator.from_seed(1), []

    def change(seen, x):
        if not made:
            made.append(tf.Variable(0.0, trainable=False))
        made[0].assign_add(generator.normal([]))

    (op, _), before = counting(change), generator.state.numpy()
    assert op(tf.constant(np.nan)).skipped
    assert made[0] == 0 and np.array_equal(generator.state, before)


def test_a_variable_that_only_a_later_trace_changes_is_rolled_back_too():
    traces = []

    def change(seen, x):
        traces.append(x)
        if x == 2:  # a Python number, so each has its own trace
            seen.assign_add([1])

    op, seen = counting(change)
    op.accumulate(1.0), op.accumulate(2.0)
    assert seen[0] == 1 and traces == [1, 2]
    op.reset()
    assert seen[0] == 0


def test_a_replicas_state_follows_the_update_that_it_fed():
    op, _ = counting(lambda seen, x: None)
    own, seen = tf.Variable(1.0), tf.Variable(0.0, trainable=False)
    replica = Replica(op.accumulator, lambda x: own * x + seen.assign_add(1), [own])
    for x in (1.0, np.nan, 1.0):
        replica.follow()
        replica.accumulate(tf.constant(x))
        replica.hand_over()
        op.apply()
    assert seen == 2


def test_variables_that_the_loss_only_reads_are_neither_copied_nor_saved():
    weight, frozen = tf.Variable(1.0), tf.Variable(tf.ones([50, 2]), trainable=False)
    seen = tf.Variable(0.0, trainable=False)

    @tf.function
    def loss():
        total = weight * tf.reduce_sum(frozen)
        for row in tf.range(2):
            total += seen.assign_add(tf.gather(frozen, row)[0])
        return total

    op, state = optimize_loss(loss, SGD, var_list=[weight, frozen, seen], jit_compile=False)
    op.accumulate()
    assert seen == 2
    frozen.assign(2 * frozen)  # a copy would bring its old value back
    op.reset()
    assert seen == 0 and np.all(frozen == 2)
    assert op().applied
    assert not [variable for variable in state if variable.shape.rank]


def test_a_model_with_dropout_resumes_to_the_same_bits(tmp_path):
    first, second = Net(seed=1), Net(seed=2)
    saving, loading = (tf.train.Checkpoint(model=n.model, state=n.state) for n in (first, second))
    for _ in range(3):  # which ends inside an update
        first.op(INPUTS)
    loading.read(saving.write(str(tmp_path / "ckpt"))).assert_consumed()
    for _ in range(3):
        first.op(INPUTS), second.op(INPUTS)
    assert second.bits() == first.bits()
