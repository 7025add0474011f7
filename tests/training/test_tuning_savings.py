"""The shortlist and the encoder's cache: they save work, and change nothing else."""

import sqlite3
from itertools import islice

import numpy as np
import pytest
from safetensors.numpy import load_file

import nmt
from nmt.batching.updates import Cursor
from nmt.checkpoints.checkpoint import Checkpoint
from nmt.cli import main
from nmt.errors import UserError
from nmt.model.objectives import Objective, smoothed_labels
from nmt.model.shortlist import smoothing_within
from nmt.model.transformer import Transformer
from nmt.training.learner import Learner
from tests.support import make_plan, records, weights_of, write_config
from tools.configs import with_keys

pytestmark = pytest.mark.usefixtures("eager")
TABLE, FROZEN = "embeddings/shared", {"freeze_variables": ["encoder", "embeddings"]}
SGD = {"optimizer": "SGD", "learning_rate": 0.5, "dropout": 0.3, "label_smoothing": 0.1}


@pytest.fixture(scope="module")
def tuning(tuning_start):
    """Writes the config of a run that tunes a small model on a few of its pieces."""
    base = tuning_start / "start"

    def config(folder, **sections):
        train = {"init_from": str(base), "output_vocabulary": "corpus", "max_step": 6}
        data = {"subwords": None, "cache_dir": str(folder / "cache")}
        keys = {"data": data, "train": train | {"effective_batch_size": 320}}
        return write_config(folder, tuning_start, **with_keys(keys, sections))

    config.base = base
    return config


def listed(checkpoint):
    return Checkpoint(checkpoint).shortlist.of("target")


def assert_same(one, other, tolerance=0):
    expected = weights_of(other)
    for name, values in weights_of(one).items():
        np.testing.assert_allclose(values, expected[name], atol=tolerance, rtol=0, err_msg=name)


@pytest.mark.filterwarnings("ignore:.*the translation of a sentence")
def test_only_listed_rows_train_and_validation_has_them_all(tuning, tmp_path):
    sections = {"train": {"moving_average_decay": 0.5}, "eval": {"scorers": ["chrf"]}}
    sections["params"] = {"beam_width": 1, "maximum_decoding_length": 4}
    run = nmt.train(tuning(tmp_path, with_eval=True, **sections))
    last, before = run.folder / "ckpt-6", weights_of(tuning.base)[TABLE]
    ids, after = listed(last), weights_of(last)[TABLE]
    assert len(ids) < 0.8 * len(before)
    assert np.flatnonzero((after != before).any(1)).tolist() == ids.tolist()
    state = load_file(last / "optimizer.safetensors")
    assert {len(v) for name, v in state.items() if name.startswith(f"slots/{TABLE}/")} == {len(ids)}
    files = (tuning.base.parent / f"val.{language}" for language in ("en", "de"))
    scores = nmt.load(last).evaluate(*(file.read_text().splitlines() for file in files))
    for metric in ("loss", "chrf"):
        assert records(run.folder)[-1][metric] == pytest.approx(scores[metric], rel=1e-5)


def test_the_other_pieces_are_the_starting_models_likeliest(tuning, tmp_path):
    plan = make_plan(tuning(tmp_path))
    other = make_plan(tuning(tmp_path, train={"seed": 2, "effective_batch_size": 64}))
    shortlist = Learner(plan, 1).plan.shortlist
    assert shortlist == Learner(other, 3).plan.shortlist
    rivals = sorted(set(shortlist.ids["target"]) - set(plan.shortlist.ids["target"]))
    assert len(rivals) == plan.shortlist.open_places > 10

    model = Transformer(plan.layout.plain, plan.initial.weight)
    whole_pass = make_plan(tuning(tmp_path, train={"effective_batch_size": 9999, "max_epochs": 1}))
    batch = next(whole_pass.stream.updates(Cursor())).batch()
    logits = model.logits(model.target_states(batch)).numpy()[batch.target_segments.ravel() > 0]
    counts = (np.exp(logits) / np.exp(logits).sum(1, keepdims=True)).sum(0)
    assert counts[rivals].min() > np.delete(counts, shortlist.ids["target"]).max() - 1e-5


def test_the_loss_is_the_whole_models_without_the_other_pieces(tuning, tmp_path):
    model = {"share_embeddings": "none"}
    base = nmt.train(
        tuning(
            tmp_path / "base", model=model, train={"init_from": None, "output_vocabulary": "auto"}
        )
    )
    keys = {
        "train": {"init_from": str(base.folder)},
        "data": {"train_labels_file": "few.de", "train_features_file": "few.en"},
    }
    for language in ("en", "de"):
        lines = (tuning.base.parent / f"train.{language}").read_text().splitlines(True)
        (tmp_path / f"few.{language}").write_text("".join(lines[:3]))
    keys["data"] = {key: str(tmp_path / name) for key, name in keys["data"].items()}
    learner = Learner(make_plan(tuning(tmp_path, model=model, **keys)), 1)
    plan, update = learner.plan, next(learner.plan.stream.updates(Cursor()))
    assert plan.shortlist.ids["source"] != plan.shortlist.ids["target"]

    def without_others(name, shape):
        values = plan.initial.weight(name, shape).copy()
        if name == "decoder/output/bias":
            values[np.setdiff1d(np.arange(len(values)), plan.shortlist.ids["target"])] = -1e4
        return values

    expected = Transformer(plan.layout, without_others).loss(update.batch(), Objective())
    (batch,) = learner.shard(update).batches.values()
    assert float(learner.model.loss(batch, Objective())) == pytest.approx(float(expected), rel=1e-5)


def test_smoothed_targets_are_the_whole_vocabularys_given_the_list():
    whole = smoothed_labels(np.array([3], np.int32), 100, 0.2).numpy()[:, :10]
    listed = smoothed_labels(np.array([3], np.int32), 10, smoothing_within(0.2, 10, 100))
    np.testing.assert_allclose(listed, whole / whole.sum(), rtol=1e-5)


@pytest.mark.parametrize(
    "data",
    [
        {"subwords": {"sampling": 0.5}},
        {"augment": {"typos": 0.3, "upper_case": 0.3, "title_case": 0.3}},
        {"augment": {"names": 0.9}},
        {"augment": {"typos": 0.5, "join": 0.5}, "subwords": {"sampling": 0.5}},
    ],
)
def test_sampling_and_augmentation_find_their_pieces(tuning, tmp_path, data):
    plain, plan = (make_plan(tuning(tmp_path, data=keys)) for keys in ({}, data))
    updates = islice(plan.stream.updates(Cursor()), 40)
    drawn = {int(index) for update in updates for index in update.packed.pairs.ids()}
    assert drawn - set(plain.shortlist.ids["target"])
    assert drawn <= set(plan.shortlist.ids["target"])


def test_capitals_that_only_bytes_can_spell_are_listed(tuning, tmp_path):
    (tmp_path / "small").write_text("quiz jog\n")
    data = dict.fromkeys(["train_features_file", "train_labels_file"], str(tmp_path / "small"))
    plan = make_plan(tuning(tmp_path, data=data | {"augment": {"upper_case": 0.9}}))
    drawn = set(next(plan.stream.updates(Cursor())).packed.pairs.ids().tolist())
    assert any(token.startswith("<0x") for token in plan.codec.target.ids_to_tokens(drawn))
    assert drawn <= set(plan.shortlist.ids["target"])


def test_schedule_free_resumes_exactly(tuning, tmp_path):
    params = {"optimizer": "ScheduleFreeAdamW"}
    for name, steps in (("whole", 3), ("parts", 2), ("parts", 3)):
        nmt.train(tuning(tmp_path / name, params=params, train={"max_step": steps}))
    assert_same(tmp_path / "parts/run/ckpt-3", tmp_path / "whole/run/ckpt-3")


def test_a_rate_on_resuming_keeps_the_meaning_that_adafactors_default_had(tuning, tmp_path):
    config = tuning(tmp_path, params={"optimizer": "Adafactor", "learning_rate": None})
    nmt.train(config, {"train.max_step": 1})
    params = nmt.check(config, {"params.learning_rate": 1e-4}).config.params
    assert params.optimizer_params == {"multiply_by_parameter_scale": False}
    assert (params.learning_rate, params.decay_type) == (1e-4, "WarmupStableDecay")


def test_a_later_stages_corpus_is_listed_from_the_start(tuning, tmp_path, corpus):
    folder = tuning.base.parent
    corpora = {
        name: {"source_file": f"{place}/train.en", "target_file": f"{place}/train.de"}
        for name, place in (("few", folder), ("all", corpus))
    }
    data = {"corpora": corpora, "train_features_file": None, "train_labels_file": None}
    stages = [{"steps": 1, "weights": {"all": 0}}, {"steps": 1}]
    run = nmt.train(tuning(tmp_path, data=data, train={"stages": stages, "max_step": None}))
    np.testing.assert_array_equal(*(listed(run.folder / f"ckpt-{step}") for step in (1, 2)))


def test_a_resumed_run_takes_other_data_and_keeps_its_rows_state(tuning, tmp_path, corpus):
    def moments(run):
        return load_file(run.folder / f"ckpt-{run.step}/optimizer.safetensors")[f"slots/{TABLE}/v"]

    params = {"optimizer_params": {"beta_2": 0.999999}}
    config = tuning(tmp_path, params=params)
    first = nmt.train(config)
    before, old = moments(first), listed(first.folder / "ckpt-6")
    more = {"data.train_features_file": f"{corpus}/train.en", "train.max_step": 7}
    more["data.train_labels_file"] = f"{corpus}/train.de"
    with pytest.warns(UserWarning, match="training data differs"):
        second = nmt.train(config, more)
    after, new = moments(second), listed(second.folder / "ckpt-7")
    assert set(old) < set(new) and (after[new.searchsorted(old)] >= 0.99 * before).all()
    third = nmt.train(config, {"train.max_step": 8, "train.output_vocabulary": "full"})
    assert Checkpoint(third.folder / "ckpt-8").shortlist is None
    assert (moments(third)[new] >= 0.99 * after).all()


def test_auto_takes_a_short_list_only_and_only_for_a_new_run(tuning, tmp_path, corpus):
    auto = {"output_vocabulary": "auto"}
    one_pair = {"train_features_file": tmp_path / "one", "train_labels_file": tmp_path / "one"}
    (tmp_path / "one").write_text("The dog sees the man.\n")
    one_pair = {key: str(path) for key, path in one_pair.items()}
    assert "corpus: trains" in str(nmt.check(tuning(tmp_path, data=one_pair, train=auto)))
    keras = tuning(tmp_path, data=one_pair, train=auto, params={"optimizer": "Lion"})
    assert make_plan(keras).shortlist is None
    many = {"augment": {"upper_case": 0.1}}
    assert "full: trains all" in str(nmt.check(tuning(tmp_path, data=many, train=auto)))
    nmt.train(tuning(tmp_path, data=one_pair, train={"output_vocabulary": "full", "max_step": 1}))
    assert "full: trains all" in str(nmt.check(tuning(tmp_path, data=one_pair, train=auto)))
    with pytest.raises(UserError, match="output_vocabulary: corpus .* set train.init_from"):
        nmt.check(write_config(tmp_path / "new", corpus, train={"output_vocabulary": "corpus"}))


@pytest.mark.parametrize(
    ("params", "train"),
    [
        ({}, {}),
        pytest.param({"rdrop": 2}, {"frozen_precision": "int8"}, marks=pytest.mark.slow),
    ],
)
def test_the_cache_and_the_split_change_only_rounding(tuning, tmp_path, params, train):
    def tuned(name, **keys):
        config = tuning(tmp_path / name, params=SGD | FROZEN | params, train=train | keys)
        return nmt.train(config).folder / "ckpt-6"

    plain = tuned("plain", cache_encoder=False)
    assert not list(tmp_path.glob("plain/cache/encoder-*"))
    start = Checkpoint(plain.with_name("ckpt-1"))
    for name in (TABLE, "decoder/norm/gamma"):  # a new token's row trains, through the encoder
        assert np.abs(weights_of(plain)[name] - weights_of(start.path)[name]).max() > 1e-2
    assert_same(tuned("cached"), plain, 2e-5)
    assert_same(tuned("split", batch_size=128), plain, 2e-5)
    nmt.train(
        tuning(tmp_path / "resumed", params=SGD | FROZEN | params, train=train | {"max_step": 3})
    )
    assert_same(tuned("resumed"), tmp_path / "cached/run/ckpt-6")


def encoded_tokens(monkeypatch):
    """Counts the source tokens that the encoder reads, with and without a gradient."""
    counts, encode = {"CpuKernels": 0, "ReferenceKernels": 0}, Transformer.encode

    def counting(model, scope, ids, positions, segments):
        counts[type(model.kernels).__name__] += int((np.asarray(segments) > 0).sum())
        return encode(model, scope, ids, positions, segments)

    monkeypatch.setattr(Transformer, "encode", counting)
    return counts


def test_the_encoder_reads_a_source_once_unless_it_has_a_new_token(tuning, tmp_path, monkeypatch):
    counts, train = encoded_tokens(monkeypatch), {"output_vocabulary": "full", "max_step": None}
    config = tuning(tmp_path, params=FROZEN, train=train | {"max_epochs": 4})
    nmt.train(config)
    tokens = make_plan(config).stream.mixture.corpora[0].stats.source_tokens
    assert 0.7 * tokens < counts["ReferenceKernels"] < tokens
    assert 0 < counts["CpuKernels"] <= 4 * 2 * 64  # in each pass, a quarter of one micro-batch


@pytest.mark.slow
def test_a_full_or_damaged_cache_only_costs_time(tuning, tmp_path, monkeypatch):
    def tuned(name, steps=6):
        config = tuning(tmp_path / name, params=SGD | FROZEN, train={"max_step": steps})
        return nmt.train(config).folder / "ckpt-6"

    def store(name):
        (path,) = tmp_path.glob(f"{name}/cache/encoder-*/outputs.sqlite")
        return path

    whole = tuned("whole")
    tuned("damaged", 2)
    with sqlite3.connect(store("damaged")) as database:
        assert database.execute("UPDATE blobs SET value = zeroblob(length(value))").rowcount
    database.close()
    tuned("damaged", 4)
    store("damaged").write_bytes(b"no database" * 100)
    with pytest.warns(UserWarning, match="outputs.sqlite .* so the run is slower"):
        assert_same(tuned("damaged"), whole, 2e-5)

    half = store("whole").stat().st_size * 0.8
    monkeypatch.setenv("NMT_CACHE_GB", f"{2 * half / 1e9:.9f}")
    assert_same(tuned("full"), whole, 2e-5)
    assert half / 2 < store("full").stat().st_size <= half


@pytest.mark.slow
def test_outputs_are_not_reused_once_the_encoder_has_trained(tuning, tmp_path):
    stages = [{"steps": 2}, {"steps": 2, "params": {"freeze_variables": []}}, {"steps": 2}]
    runs = []
    for caches in (True, False):
        train = {"stages": stages, "cache_encoder": caches, "max_step": None}
        runs.append(nmt.train(tuning(tmp_path / str(caches), params=SGD | FROZEN, train=train)))
    assert_same(*(run.folder / "ckpt-6" for run in runs), 2e-5)


def test_a_cache_that_cannot_act_is_reported(tuning, tmp_path):
    params = {"freeze_variables": ["encoder"]}
    with pytest.warns(UserWarning, match="cache_encoder has no effect"):
        assert not make_plan(
            tuning(tmp_path, params=params, train={"cache_encoder": True})
        ).caches_encoder


@pytest.mark.parametrize(
    "format",
    [
        "checkpoint",
        pytest.param("ctranslate2", marks=pytest.mark.slow),
        pytest.param("saved_model", marks=pytest.mark.slow),
    ],
)
def test_a_runs_own_export_has_the_averages_and_all_pieces(tuning, tmp_path, format):
    evaluation = {"exporters": ["final"], "export_format": format, "scorers": []}
    train = {"moving_average_decay": 0.9}
    run = nmt.train(tuning(tmp_path, with_eval=True, train=train, eval=evaluation))
    flags = ["--checkpoint_path", f"{run.folder}/ckpt-6", "--output_dir", f"{tmp_path}/last"]
    assert main(["export", *flags, "--format", format]) == 0
    exported, last = nmt.load(run.folder / "export/final/6"), nmt.load(tmp_path / "last")
    pair = ["The dog sees the man."], ["Der Hund sieht den Mann."]
    np.testing.assert_allclose(exported.score(*pair), last.score(*pair), rtol=1e-6)
