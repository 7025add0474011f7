import pytest

from nmt.errors import UserError
from nmt.planning.sizing import choose_sizing
from nmt.runtime.backend import Device
from tests.support import plan_of

BASE = {"num_layers": 6, "num_units": 512, "num_heads": 8, "ffn_inner_dim": 2048}


@pytest.fixture
def size(tmp_path, corpus):
    def size(device=("CPU", 10**11), params=None, **train):
        train = {"effective_batch_size": 25000} | train
        plan = plan_of(tmp_path, corpus, model=BASE, params=params or {}, train=train)
        return choose_sizing(plan, 0, Device(*device))

    return size


def test_auto_grows_with_the_memory_and_stays_inside_it(size):
    small, large = size(memory_budget="2.5GB"), size(memory_budget="2.8GB")
    assert small.rows < large.rows and small.total < 2.5e9 and large.total < 2.8e9
    assert size(memory_budget="2.5GB", recompute=True).rows > small.rows
    assert size(("GPU", 4 * 10**9)).rows < size(("GPU", 8 * 10**9)).rows


def test_v1_sum_gets_as_many_micro_batches_as_v1_would(size):
    params = {"gradient_reduction": "v1_sum", "gradients_accum": 2}
    assert size(params=params, batch_size=1000, effective_batch_size=None).rows == 16  # of 32


def test_frozen_variables_and_adafactor_need_less(size):
    adam = size().parts
    assert adam["optimizer state"] == 2 * adam["weights"]
    assert size(params={"optimizer": "Adafactor"}).parts["optimizer state"] < 0.01 * adam["weights"]
    assert size(params={"freeze_variables": "encoder"}).parts["gradients"] < 0.6 * adam["gradients"]


def test_what_cannot_fit_is_refused_with_the_need_and_the_remedy(size):
    with pytest.raises(UserError, match=r"memory_budget is 1.00 GB.*needs \d\.\d\d GB.*Adafactor"):
        size(memory_budget="1GB")
    with pytest.raises(UserError, match="batch_size: 25000 needs.*set it to auto"):
        size(memory_budget="4GB", batch_size=25000)
    with pytest.raises(UserError, match="GB.*maxcor"):
        size(params={"optimizer": "L-BFGS", "learning_rate": None}, effective_batch_size=None)


def test_the_default_schedule_fits_a_run_of_passes(tmp_path, corpus):
    params = {"optimizer": None, "learning_rate": None}
    assert (
        plan_of(tmp_path, corpus, params=params | {"decay_type": None}).config.params.decay_type
        is None
    )
    plan = plan_of(tmp_path, corpus, params=params, train={"max_step": None, "max_epochs": 4})
    updates = len(list(plan.stream.updates(plan.start.cursor)))
    assert plan.last_step == pytest.approx(updates, abs=1)
    assert plan.config.params.decay_params["warmup_steps"] == plan.last_step // 8


@pytest.mark.parametrize(
    ("train", "params", "expected"),
    [
        ({"batch_size": 100}, {"gradients_accum": 3}, ("examples", 300)),
        ({"batch_size": "auto", "memory_budget": "9GB"}, {}, ("tokens", 2048)),
        ({"batch_size": 100, "effective_batch_size": 250}, {}, ("examples", 250)),
    ],
)
def test_the_size_of_an_update(tmp_path, corpus, train, params, expected):
    train = {"batch_type": None, "effective_batch_size": None} | train
    resolved = plan_of(tmp_path, corpus, train=train, params=params).config.train
    assert (resolved.batch_type, resolved.effective_batch_size) == expected
