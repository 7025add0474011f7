"""A float16 batch that fails at every loss scale does not keep the scale down."""

import numpy as np
import pytest
import tensorflow as tf

from tests.optim.helpers import Fed, values

POLICIES = ["dynamic", "backoff", "logmax", 128]


def started(policy):
    fed = Fed({"loss_scale": policy}, mixed_precision=True)
    fed(4.0), fed(1.0)
    return fed


def give_up_on_a_batch(fed):
    while (result := fed(np.nan)).retry:
        pass
    assert result.skipped


@pytest.mark.parametrize("policy", POLICIES)
def test_the_scales_whole_state_comes_back(policy):
    fed = started(policy)
    before = values(fed.state)
    for _ in range(2):
        give_up_on_a_batch(fed)
        np.testing.assert_equal(values(fed.state), before)


def test_an_ordinary_overflow_keeps_its_lower_scale_through_a_bad_batch():
    fed = Fed({}, mixed_precision=True)
    give_up_on_a_batch(fed)  # before any update
    assert [float(fed(g).loss_scale) for g in (np.inf, np.inf, 1.0)] == [2**15, 2**14, 2**13]
    give_up_on_a_batch(fed)
    assert fed(1.0).loss_scale == 2**13


def test_a_run_that_is_saved_between_two_tries_resumes_exactly(tmp_path):
    stopped, resumed = started("logmax"), Fed({"loss_scale": "logmax"}, mixed_precision=True)
    before = values(stopped.state)
    assert stopped(np.nan).retry
    saved = tf.train.Checkpoint(state=stopped.state).write(str(tmp_path / "ckpt"))
    tf.train.Checkpoint(state=resumed.state).read(saved).assert_consumed()
    give_up_on_a_batch(resumed)
    np.testing.assert_equal(values(resumed.state), before)


def test_a_checkpoint_without_the_last_good_state_comes_back_to_its_own_scale(tmp_path):
    old = [tf.Variable(np.asarray(v)) for v in (7, 512.0, 3.0)]  # step, scale, clean updates
    saved = tf.train.Checkpoint(state=old).write(str(tmp_path / "ckpt"))
    fed = Fed({}, mixed_precision=True)
    tf.train.Checkpoint(state=fed.state).read(saved)
    give_up_on_a_batch(fed)
    assert fed(1.0).loss_scale == 512 and fed.state[-1].name == "loss_scale/last_good:0"
