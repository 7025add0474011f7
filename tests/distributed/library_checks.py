"""What each of three ranks asserts of `nmt.optim`. Started by test_library.py."""

import numpy as np
import pytest

from nmt.runtime.start import quiet_tensorflow

with quiet_tensorflow() as tf:
    import horovod.tensorflow as hvd

    from nmt.optim import DistributedOptimizer, ParameterError, optimize_loss
    from nmt.optim.catalog import make_optimizer
    from nmt.optim.settings import Settings
    from tests.optim.helpers import BIAS, KERNEL, Fed, close, values

hvd.init()
RANK = hvd.rank()
RANDOM = np.random.default_rng(0)


class Counting:
    """Horovod itself, with a note of the shapes that each reduction of gradients carries."""

    def __init__(self):
        self.reductions = tf.Variable(0)

    def __getattr__(self, name):
        return getattr(hvd, name)

    def grouped_allreduce(self, tensors, **options):
        self.shapes = [tuple(tensor.shape) for tensor in tensors]
        self.reductions.assign_add(1)
        return hvd.grouped_allreduce(tensors, **options)


def shared(params, team=hvd, **options):
    """Each rank starts from weights of its own, which rank 0's must replace."""
    return Fed(params, KERNEL + RANK, BIAS - RANK, hvd=team, jit_compile=False, **options)


def same_on_all_ranks(fed):
    first, *others = hvd.allgather_object(values([fed.kernel, fed.bias, *fed.state]))
    for other in others:
        np.testing.assert_equal(other, first)


def uneven_shares_give_one_workers_update():
    decay = {"weight_decay": 1e-4, "clip_gradients": 0.3, "learning_rate": 0.1}
    penalty = {"regularization": {"type": "l2", "scale": 0.1}}
    for params, options in (
        ({"optimizer": "Adafactor", **decay, **penalty}, {"moving_average_decay": 0.9}),
        ({"optimizer": "LazyAdam", **decay}, {"mixed_precision": True}),
    ):
        alone, together = Fed(params, jit_compile=False, **options), shared(params, **options)
        for rows in ([0], [0], [1]):  # rank 2 has no batch, and only rank 1 may touch row 1
            for rank, count in ((0, 5), (0, 1), (1, 17)):
                gradients = [np.float32(RANDOM.normal(size=w.shape)) for w in (KERNEL, BIAS)]
                batch = *gradients, np.int32(rows if rank else [0]), np.array(count, np.float32)
                for fed in (alone, together) if rank == RANK else (alone,):
                    fed.op.accumulate(*batch)
            close(together.op.apply().gradient_norm, alone.op.apply().gradient_norm)
        expected = values([alone.kernel, alone.bias, *alone.state])
        for name, value in values([together.kernel, together.bias, *together.state]).items():
            close(value, expected[name])
        same_on_all_ranks(together)


def metrics_cover_all_workers_even_one_that_has_had_no_batch():
    weight = tf.Variable(1.0)

    def loss(x):
        return weight * tf.reduce_sum(x), tf.size(x), {"mean": tf.reduce_mean(x)}

    params = {"optimizer": "SGD", "learning_rate": 1}
    op, _ = optimize_loss(loss, params, var_list=[weight], hvd=hvd, jit_compile=False)
    assert op.apply().metrics == {}
    for shares, mean in (([[1, 2, 3], [10], []], 4), ([[], [1], [2, 6]], 3)):
        if shares[RANK]:
            op.accumulate(np.float32(shares[RANK]))
        close(op.apply().metrics["mean"], mean)


def only_unfrozen_gradients_travel_once_for_each_update():
    team = Counting()
    fed = shared({"gradients_accum": 3, "freeze_variables": ["dense/kernel"]}, team)
    applied = [bool(fed(1, 1).applied) for _ in range(6)]
    assert applied == [False, False, True] * 2
    assert int(team.reductions) == 2 and team.shapes == [BIAS.shape]
    close(fed.kernel, KERNEL)


def the_options_scale_as_their_references_do():
    passes = {"backward_passes_per_step": 2}
    for params, step in (  # the gradients are 1, 2 and 3
        ({}, 2),
        ({"horovod": {"average_gradients": False}}, 6),
        ({"horovod": {"op": "Sum", **passes}}, 6),
        ({"horovod": {"average_aggregated_gradients": False, **passes}}, 4),
        ({"gradient_reduction": "v1_sum", "clipvalue": 2.5, "horovod": passes}, 11),
        ({"gradient_reduction": "v1_sum", "horovod": {"average_gradients": True}}, 2),
    ):
        fed = shared(params)
        while not fed(bias=RANK + 1).applied:
            pass
        close(fed.bias, BIAS - step)


def compression_neither_overflows_nor_underflows():
    for size in (3e5, 1e-9):
        fed = shared({"horovod": {"compression": "fp16"}, "learning_rate": min(1 / size, 1e6)})
        result = fed(bias=size * (RANK + 1) * np.float32([1, 0.9, 0.8]))
        error = abs(float(result.gradient_norm) / (2 * size * np.linalg.norm([1, 0.9, 0.8])) - 1)
        assert 1e-6 < error < 2e-3, error
        same_on_all_ranks(fed)


def one_ranks_overflow_makes_all_skip():
    for horovod in ({}, {"compression": "fp16"}):
        fed = shared({"horovod": horovod}, mixed_precision=True)
        result = fed(bias=np.inf if RANK == 1 else 1)
        assert result.skipped and result.retry and int(fed.op.step) == 0
        close(fed.bias, BIAS)
        assert fed(bias=1).applied
        same_on_all_ranks(fed)


def biases_stay_exempt_from_decay():
    fed = shared({"weight_decay": 1e-4})
    fed()
    close(fed.kernel, KERNEL * (1 - 1e-4), atol=0, rtol=1e-6)
    np.testing.assert_array_equal(fed.bias, BIAS)


def the_optimizer_works_by_itself():
    inner = make_optimizer(Settings.from_params({"optimizer": "SGD", "learning_rate": 1}), None)
    optimizer = DistributedOptimizer.from_params(inner, {"backward_passes_per_step": 2})
    weight = tf.Variable([float(RANK)])
    step = tf.function(lambda gradient: optimizer.apply_gradients([(gradient, weight)]))
    assert [bool(step(tf.constant([RANK + extra]))) for extra in (0.0, 2.0)] == [False, True]
    close(weight, [-2])
    with pytest.raises(ParameterError, match="Adasum needs Horovod built with MPI"):
        DistributedOptimizer.from_params(inner, {"op": "Adasum"})


uneven_shares_give_one_workers_update()
metrics_cover_all_workers_even_one_that_has_had_no_batch()
only_unfrozen_gradients_travel_once_for_each_update()
the_options_scale_as_their_references_do()
compression_neither_overflows_nor_underflows()
one_ranks_overflow_makes_all_skip()
biases_stay_exempt_from_decay()
the_optimizer_works_by_itself()
print(f"rank {RANK} passed\n", end="", flush=True)  # in one write, as the ranks share the stream
