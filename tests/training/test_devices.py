"""A GPU's programs against the CPU's. By default both run on the CPU; `--gpu` uses the card."""

import json
import time
from itertools import islice

import numpy as np
import pytest
import tensorflow as tf

from nmt.batching.updates import Cursor
from nmt.inference.engines.checkpoint import CheckpointEngine
from nmt.inference.pipeline import Pipeline
from nmt.optim.compiled import Compiled
from nmt.planning.job import fit
from nmt.runtime.backend import Device, current_device
from nmt.runtime.gpus import require_gpus
from nmt.runtime.process import ordered_sums, tensorflow_options
from nmt.training.learner import Learner
from tests.support import plan_of
from tests.training.test_splits import learn

CPU, GPU = (Device(kind, 0).backend for kind in ("CPU", "GPU"))
PARAMS = {"optimizer": None, "learning_rate": None, "dropout": 0.3, "clip_gradients": 0.5}
PLAIN = {"optimizer": "SGD", "learning_rate": 0.5, "dropout": 0.3}


def places(mark=()):
    return [pytest.param("CPU", marks=mark), pytest.param("GPU", marks=pytest.mark.gpu)]


@pytest.fixture
def place(request):
    if request.param == "GPU" and not tf.config.list_physical_devices("GPU"):
        require_gpus(1)
    tf.config.run_functions_eagerly(False)
    with tensorflow_options():
        yield request.param


def trained(plan, place, backend, rows=3):
    """The learner after three updates, their losses, and how far each weight has moved."""
    with tf.device(place):
        learner = Learner(plan, rows, backend=backend)
        start = {name: weight.numpy() for name, weight in learner.model.weights.items()}
        updates = islice(plan.stream.updates(Cursor()), 3)
        losses = [float(learn(learner, update).loss) for update in updates]
    return learner, losses, {n: w.numpy() - start[n] for n, w in learner.model.weights.items()}


def distance(moves, wanted):
    ours, theirs = (np.concatenate([m[name].ravel() for name in wanted]) for m in (moves, wanted))
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


@pytest.mark.parametrize("place", places(), indirect=True)
def test_one_program_gives_the_weights_of_a_cpus_parts(tmp_path, corpus, place, monkeypatch):
    # Adam divides a gradient by its size, so with a tiny epsilon it magnifies rounding near zero.
    muon = {"momentum": 0.9, "adam_learning_rate_scale": 1.0, "epsilon": 1e-5}
    optimizer = {"optimizer": "Muon", "learning_rate": 0.01, "optimizer_params": muon}
    plan = plan_of(tmp_path, corpus, params=PARAMS | optimizer)
    (_, wanted, cpu), (learner, losses, gpu) = trained(plan, "CPU", CPU), trained(plan, place, GPU)
    assert losses == pytest.approx(wanted, 1e-5)
    for name, move in cpu.items():
        assert np.abs(move).max() > 1e-3
        np.testing.assert_allclose(gpu[name], move, atol=1e-5, rtol=0, err_msg=name)

    calls, call, update = [], Compiled.__call__, next(plan.stream.updates(Cursor()))
    monkeypatch.setattr(Compiled, "__call__", lambda s, *a: calls.append(s) or call(s, *a))
    result = learn(learner, update)
    assert len(calls) == len(list(update.batch().micro_batches(3))) + 2
    assert all(program.jit_compile for program in calls)
    assert all("CPU" in figure.device for figure in result)  # reading them waits for nothing


@pytest.mark.parametrize("place", places(pytest.mark.slow), indirect=True)
@pytest.mark.parametrize(
    ("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.1), ("float16", 0.03)]
)
def test_two_splits_agree_with_the_cpu(tmp_path, corpus, place, precision, tolerance):
    wanted = trained(plan_of(tmp_path, corpus, params=PLAIN), "CPU", CPU)[2]
    params = PLAIN | ({"loss_scale": 128} if precision == "float16" else {})
    plan = plan_of(tmp_path, corpus, params=params, train={"precision": precision})
    whole, parts = (trained(plan, place, GPU, rows)[2] for rows in (4, 1))
    assert distance(whole, wanted) < tolerance and distance(parts, whole) < tolerance


@pytest.mark.parametrize("place", places(pytest.mark.slow), indirect=True)
def test_a_deterministic_run_repeats_and_translates_as_the_cpu(tmp_path, corpus, place):
    plan = plan_of(tmp_path, corpus, params=PLAIN | {"beam_width": 2})
    with ordered_sums():
        (learner, _, first), (_, _, second) = (trained(plan, place, GPU) for _ in range(2))
    assert distance(first, second) == 0
    lines = (corpus / "val.en").read_text().splitlines()
    with tf.device(place):
        engines = (CheckpointEngine(learner.model, "float32", 10**9, b) for b in (CPU, GPU))
        cpu, gpu = (Pipeline(e, plan.codec, plan.config).translate(lines) for e in engines)
    assert [best.score for (best,) in gpu] == pytest.approx([best.score for (best,) in cpu], 1e-4)


@pytest.mark.gpu
@pytest.mark.parametrize("place", ["GPU"], indirect=True)
def test_transformer_base_stays_within_its_estimate(tmp_path, corpus, place):
    model = {"num_layers": 6, "num_units": 512, "num_heads": 8, "ffn_inner_dim": 2048}
    train = {"effective_batch_size": 8192, "precision": current_device().fastest_precision}
    plan = plan_of(tmp_path, corpus, model=model, train=train | {"max_step": 11})
    sizing, updates = fit(plan, current_device()), list(islice(plan.stream.updates(Cursor()), 11))
    before = tf.config.experimental.get_memory_info("GPU:0")["current"]
    learner = Learner(plan, sizing.rows)
    learn(learner, updates[0])
    tf.config.experimental.reset_memory_stats("GPU:0")  # compiling tries kernels out
    started = time.perf_counter()
    for update in updates[1:]:
        learn(learner, update)
    speed = sum(update.tokens("target") for update in updates[1:]) / (time.perf_counter() - started)
    peak = tf.config.experimental.get_memory_info("GPU:0")["peak"] - before
    print(json.dumps({"tokens_per_second": speed, "peak": peak, "estimate": sizing.total}))
    assert peak <= sizing.total
