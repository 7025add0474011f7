"""A run of several corpora, languages and stages is as exact as a plain one."""

import json
import shutil

import numpy as np
import pytest

import nmt
from nmt.checkpoints.checkpoint import Checkpoint
from nmt.cli import main
from nmt.corpus import synthetic
from nmt.errors import UserError
from tests.corpus.test_corpora import SHORT_FORM, files
from tests.support import make_plan, weights_of, write_config, write_lines

pytestmark = pytest.mark.usefixtures("eager")


def staged_sections(corpus):
    """Two stages, three corpora in two directions, and augmentation."""
    english = {"source_language": "de", "target_language": "en"}
    corpora = {
        "a": files(corpus),
        "b": files(corpus, "val", both_directions=True),
        "c": files(corpus, "val"),
    }
    sets = {
        "de": {"features_file": f"{corpus}/val.en", "labels_file": f"{corpus}/val.de"},
        "en": {"features_file": f"{corpus}/val.de", "labels_file": f"{corpus}/val.en", **english},
    }
    data = {"corpora": corpora, "eval_sets": sets, "source_language": "en", "target_language": "de"}
    data |= {"temperature": 2, "augment": dict.fromkeys(["upper_case", "typos", "join"], 0.1)}
    later = {"freeze_variables": ["encoder"], "dropout": 0.3, "learning_rate": 0.05}
    later |= {"decay_type": "InvSqrtDecay", "decay_params": {"warmup_steps": 2}}
    stages = [{"steps": 3, "weights": {"c": 3}}, {"steps": 3, "weights": {"c": 0}, "params": later}]
    return {
        "data": SHORT_FORM | data,
        "params": {"optimizer": "SGD", "learning_rate": 0.1, "maximum_decoding_length": 4},
        "train": {"max_step": None, "stages": stages, "save_checkpoints_steps": 1},
        "eval": {"best_set": "mean", "scorers": []},
    }


@pytest.fixture(scope="module")
def calm(tmp_path_factory, corpus, eager):
    config = write_config(tmp_path_factory.mktemp("staged"), corpus, **staged_sections(corpus))
    return config, nmt.train(config, {"train.save_summary_steps": 1})


def test_each_stage_has_its_own_rate_weights_and_dropout(calm):
    config, run = calm
    updates = [record for record in run.metrics if "stage" in record]
    assert [record["stage"] for record in updates] == [1, 1, 1, 2, 2, 2] and run.is_finished
    rates = [record["learning_rate"] for record in updates]
    assert rates == pytest.approx([0.1, 0.1, 0.1, 0.025, 0.05, 0.05 * (2 / 3) ** 0.5])
    assert {"loss/a", "loss/b", "loss/b.reversed", "loss/c"} <= updates[0].keys()
    second, third, last = (weights_of(run.folder / f"ckpt-{n}") for n in (2, 3, 6))
    for name in last:
        assert np.array_equal(third[name], last[name]) == name.startswith("encoder")
        assert not np.array_equal(second[name], third[name])
    for step, dropout, is_drawn in ((2, 0.1, True), (3, 0.3, False), (5, 0.3, False)):
        plan = make_plan(config, Checkpoint(run.folder / f"ckpt-{step}"))
        assert (plan.layout.config.dropout, bool(plan.stream.mixture.shares[-1])) == (
            dropout,
            is_drawn,
        )


def test_best_follows_the_mean_and_each_stage_ends_on_an_evaluation(calm):
    records = [record for record in calm[1].metrics if "eval_set" in record]
    assert [(r["step"], r["eval_set"]) for r in records] == [
        (s, n) for s in (3, 6) for n in ("de", "en", "mean")
    ]
    assert records[2]["loss"] == pytest.approx((records[0]["loss"] + records[1]["loss"]) / 2)
    assert (
        nmt.load(calm[1].best).step == min(records[2::3], key=lambda record: record["loss"])["step"]
    )


@pytest.mark.filterwarnings("error:the training data differs")
@pytest.mark.parametrize("step", [2, 3, 4])
def test_it_resumes_to_the_same_bits_on_either_side_of_a_border(calm, tmp_path, step):
    config, whole = calm
    shutil.copytree(whole.folder / f"ckpt-{step}", tmp_path / f"ckpt-{step}")
    # A run's own config must resume it too, whatever stage it was written in.
    config = whole.folder / "ckpt-5/config.yml" if step == 2 else config
    nmt.train(config, {"model_dir": tmp_path})
    for name in ("model.safetensors", "optimizer.safetensors"):
        assert (tmp_path / "ckpt-6" / name).read_bytes() == (
            whole.folder / "ckpt-6" / name
        ).read_bytes()


def test_check_plans_every_stage_and_report_marks_the_border(calm, tmp_path):
    text = str(nmt.check(calm[0], {"model_dir": tmp_path}))
    assert "Stage 2       3 updates" in text and "c: 0.0% of the mix, read 0.0 times" in text
    assert main(["report", str(calm[1].folder), "--output", str(tmp_path / "a.svg")]) == 0
    assert "stage-border" in (tmp_path / "a.svg").read_text()
    stages = [{"steps": 1}, {"params": {"freeze_variables": ["encodr"]}}]
    with pytest.raises(UserError, match="train.stages.1.*'encodr' matches the start of no"):
        nmt.check(calm[0], {"model_dir": tmp_path, "train.stages": stages})


def test_every_verb_takes_the_direction(calm, tmp_path, capsys):
    folder, lines = str(calm[1].folder), ["A dog."]
    assert (
        main(
            [
                "export",
                "--model_dir",
                folder,
                "--format",
                "ctranslate2",
                "--output_dir",
                str(tmp_path / "served"),
            ]
        )
        == 0
    )
    scores = [
        [model.score(lines, lines, target_language=code)[0] for code in ("de", "en")]
        for model in (nmt.load(folder), nmt.load(tmp_path / "served"))
    ]
    assert scores[0] == pytest.approx(scores[1], rel=1e-2) and scores[0][0] != scores[0][1]
    assert nmt.load(folder).score(lines, lines, source_language="de") == scores[0][1:]
    flags = ["infer", "--model_dir", folder, "--features_file", write_lines(tmp_path / "a", lines)]
    assert [main([*flags, "--target_language", code]) for code in ("en", "fr")] == [0, 2]
    assert "it knows from en into de, from de into en" in capsys.readouterr().err
    assert main(["eval", "--model_dir", folder]) == 0
    losses = [json.loads(line)["loss"] for line in capsys.readouterr().out.splitlines()]
    assert losses == pytest.approx([record["loss"] for record in calm[1].metrics[-3:]])


def test_early_stopping_ends_each_stage_and_the_last_ends_the_run(tmp_path, corpus):
    evaluation = {"steps": 1, "scorers": [], "early_stopping": {"steps": 2, "min_improvement": 99}}
    keys = {"max_step": None, "stages": [{"steps": 50}, {"steps": 3, "early_stopping": False}, {}]}
    config = write_config(tmp_path, corpus, True, train=keys, eval=evaluation)
    run = nmt.train(config, {"train.save_summary_steps": 1})
    assert [r["stage"] for r in run.metrics if "stage" in r] == [1, 1, 1, 2, 2, 2, 3, 3]
    assert run.is_finished and nmt.train(config).step == 8


def test_a_made_side_is_tagged_cached_and_goes_on_where_it_was(calm, tmp_path, corpus, monkeypatch):
    teacher = str(calm[1].folder)
    corpora = {"back": {"target_file": f"{corpus}/val.de", "back_translate": teacher}}
    corpora["back"]["decoding"] = drawn = {"beam_width": 1, "sampling_topk": 0}
    drawn["minimum_decoding_length"] = 3
    data = {
        "corpora": corpora | {"real": files(corpus)},
        "source_language": "en",
        "target_language": "de",
    }
    config, chunks = write_config(tmp_path, corpus, data=SHORT_FORM | data), []
    monkeypatch.setattr(synthetic, "_CHUNK", 5)
    write = synthetic.write_file

    def write_until_killed(path, content):
        chunks.append(path.name)
        if len(chunks) == 2:
            raise KeyboardInterrupt
        write(path, content)

    monkeypatch.setattr(synthetic, "write_file", write_until_killed)
    with pytest.raises(KeyboardInterrupt):
        make_plan(config)
    plan, _ = make_plan(config), make_plan(config)
    assert chunks == ["0.txt", "1.txt", "1.txt", "2.txt"]
    sources, targets, _ = zip(*plan.texts[0], strict=True)
    assert list(targets) == (corpus / "val.de").read_text().splitlines()
    wanted = nmt.load(teacher).translate(targets, target_language="en", **drawn)
    assert list(sources) == [text.strip() for text in wanted]
    tag = plan.codec.source.tokens().index(synthetic.TAG)
    firsts = [c.sample(1).examples()[0].source[0] for c in plan.stream.mixture.corpora]
    assert firsts[0] == tag != firsts[1]


def test_a_teacher_of_other_languages_is_refused(calm, tmp_path, corpus):
    made = {
        "source_file": f"{corpus}/val.en",
        "distill": str(calm[1].folder),
        "target_language": "fr",
    }
    with pytest.raises(UserError, match="corpora.made: the model cannot translate from en into fr"):
        make_plan(write_config(tmp_path, corpus, data=SHORT_FORM | {"corpora": {"made": made}}))
