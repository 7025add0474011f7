"""A tuned model loses no character, placeholder or term, in training or in any export."""

import json
import re
import shutil
import subprocess
import sys
import warnings

import numpy as np
import pytest
import tokenizers

import nmt
from nmt.checkpoints.checkpoint import Checkpoint
from nmt.cli import main
from nmt.config.schema import RunConfig
from nmt.corpus.placeholder_syntax import is_intact
from nmt.errors import UserError
from nmt.inference.lines import Line
from nmt.interop import to_huggingface
from nmt.interop.sources import open_model
from nmt.interop.vocabulary import updated_model
from nmt.tokens.lexicons import lexicon_of
from nmt.tokens.storage import restore_codec, store_codec
from tests.interop.hub_models import PAIRS, PREFIXES
from tests.support import make_plan, weights_of, write_lines

pytestmark = pytest.mark.usefixtures("eager")  # test_tuning.py has the compiled runs

LOST = "Die ÖrtÖ {x} <b>a…b</b>"
EXTRA = [(f"Open %(n)s <b>{n}</b>", f"Öffne <b>{n}…</b> %(n)s") for n in "abcdefgh"]


def config_of(folder, source, family, **sections):
    pairs = [*PAIRS[:40], *EXTRA, ("A place", LOST)]
    file = write_lines(folder / "train.tsv", map("\t".join, pairs))
    config = {
        "model_dir": str(folder / "run"),
        "data": {"train_file": file, **PREFIXES[family]},
        "params": {"freeze_variables": ["encoder", "embeddings"], "maximum_decoding_length": 12},
        "train": {"init_from": str(source), "max_step": 3, "effective_batch_size": 24},
    }
    return [config, sections]


def export_with_new_characters(source, name, folder):
    """Exports to `folder`/out the model that a run would start from, and returns the plan."""
    plan = make_plan(config_of(folder, source, name.removesuffix("-saved")))
    (folder / "out").mkdir()
    to_huggingface.write(plan.initial, folder / "out", RunConfig())
    return plan


@pytest.mark.parametrize("name", [*PREFIXES, "mt5-saved", "nllb-saved"])
def test_every_family_gains_the_characters_that_it_lacks(hub_folder, tmp_path, name):
    plan, folder = export_with_new_characters(hub_folder(name), name, tmp_path), tmp_path / "out"
    assert {*"Ö{<…"} <= set(plan.added_characters)
    for target in (plan.codec.target, open_model(str(folder), plan.config).codec.target):
        assert target.decode(target.encode([LOST])[0]) == LOST
        assert target.tokens() == plan.codec.target.tokens()
    assert "Ö" in plan.codec.unlearned  # so it is carried from the source, by the export too
    assert open_model(str(folder), plan.config).codec.unlearned == plan.codec.unlearned
    table, new = plan.initial.weights()[plan.layout.output_matrix], plan.added_tokens["target"]
    assert len(np.unique(table[new], axis=0)) == len(new) >= 4
    if (folder / "tokenizer.json").exists():
        theirs = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")
        ids = theirs.encode("ÖrtÖ {a}", add_special_tokens=False).ids
        assert ids == plan.codec.target.encode(["ÖrtÖ {a}"])[0]


@pytest.mark.parametrize("has_json", [True, False])
def test_new_pieces_keep_their_rows_in_an_export(hub_folder, tmp_path, has_json):
    """The SentencePiece model numbers them on from its last piece, ahead of the padding rows."""
    source = shutil.copytree(hub_folder("mt5"), tmp_path / "model")
    if not has_json:
        (source / "tokenizer.json").unlink()
    model = open_model(str(source), RunConfig())
    model = updated_model(model, None, None, ["Ö", "gsw_Latn", "Kubernetes", "½"])
    to_huggingface.write(model, tmp_path, RunConfig())
    assert (
        open_model(str(tmp_path), RunConfig()).codec.target.tokens() == model.codec.target.tokens()
    )


def test_adding_can_be_turned_off(hub_folder, tmp_path):
    config = config_of(tmp_path, hub_folder("mt5"), "mt5", data={"add_missing_characters": False})
    with pytest.warns(UserWarning, match="lacks .*Ö.*add_missing_characters"):
        assert make_plan(config).codec.target.size == 128


@pytest.mark.parametrize(
    ("target", "expected"),
    [("Die Tür öffnen", ["Ö", "Ü"]), ("Öl öffnen für ő", ["Ü"]), ("die tür öffnen", [])],
)
def test_a_capital_that_cannot_be_learned_is_reported(hub_folder, tmp_path, target, expected):
    config = config_of(tmp_path, hub_folder("mt5"), "mt5")
    write_lines(tmp_path / "train.tsv", [f"Open it\t{target}"])
    with warnings.catch_warnings(record=True, action="always") as caught:
        make_plan(config)
    found = re.findall(
        "lacks (.*) and no training target", "\n".join(str(w.message) for w in caught)
    )
    assert sorted({*"ÖÜŐ"}.intersection(*found or [""])) == expected


def test_check_lists_the_characters(hub_folder, tmp_path):
    text = str(nmt.check(config_of(tmp_path, hub_folder("mt5"), "mt5")))
    assert "Ö" in text.split("the model lacked: ")[1].split("\n")[0]
    assert "loses or alters" not in text


@pytest.fixture(scope="module")
def tuned(hub_folder, tmp_path_factory, eager):
    return tune_with_markup(hub_folder("marian"), tmp_path_factory.mktemp("tuned"))


def tune_with_markup(marian, folder):
    glossary = write_lines(folder / "terms.tsv", ["dog\tHund"])
    data = {"placeholders": [r"\[\w\]"], "glossary": glossary, "hold_out": 5}  # one has "dog"
    data |= {"source_language": "en", "target_language": "de"}
    keys = {"moving_average_decay": 0.5, "frozen_precision": "int8"}
    config = config_of(
        folder, marian, "marian", data=data, train=keys, params={"lexicon_weight": 1}
    )
    return config, nmt.train(config)


def test_new_rows_train_and_old_ones_keep_their_bits(tuned):
    config, result = tuned
    plan, after = make_plan(config), weights_of(result.folder / "ckpt-3")["embeddings/shared"]
    before, new = plan.initial.weights()["embeddings/shared"], plan.added_tokens["target"]
    assert np.flatnonzero((before != after).any(1)).tolist() == new
    assert result.metrics[-1]["placeholders"] == 100 and "terms" in result.metrics[-1]


def lexicons_of(model):
    codec = open_model(str(model), RunConfig()).codec
    return [term for lexicon in codec.lexicons.values() for term in lexicon.terms]


def test_it_resumes_to_the_same_bits_and_splits_alike(tuned, tmp_path):
    assert_resumes_and_splits_alike(*tuned, tmp_path, batch_size=8)


def assert_resumes_and_splits_alike(config, whole, tmp_path, batch_size=1):
    class Stop(nmt.Hook):
        def on_update(self, run, metrics):
            if run.step == 2:
                run.stop()

    parts = {"model_dir": tmp_path / "parts"}
    assert nmt.train(config, parts, [Stop()]).step == 2
    split = nmt.train(config, {"model_dir": tmp_path / "split", "train.batch_size": batch_size})
    wanted = weights_of(whole.folder / "ckpt-3")
    resumed = nmt.train(config, parts)
    np.testing.assert_equal(weights_of(resumed.folder / "ckpt-3"), wanted)
    lexicons = [lexicons_of(run.folder / "ckpt-3") for run in (whole, resumed, split)]
    assert lexicons[0] == lexicons[1] == lexicons[2] != []
    for name, values in weights_of(split.folder / "ckpt-3").items():
        np.testing.assert_allclose(values, wanted[name], atol=2e-5)


def test_exports_keep_placeholders_and_terms_without_tensorflow(tuned, tmp_path, capsys):
    folder, lines = str(tuned[1].folder), ["Open %(name)s in <b>[x]</b>, %d of {n}", "A dog", "%s"]
    own = nmt.load(folder).translate(lines)
    assert all(is_intact(*pair, [r"\[\w\]"]) for pair in zip(lines, own, strict=True))
    for format in ("ctranslate2", "huggingface"):
        flags = ["--format", format, "--output_dir", str(tmp_path / format)]
        assert main(["export", "--checkpoint_path", folder, *flags]) == 0
        exported = nmt.load(tmp_path / format)
        assert exported.config.params.lexicon_weight == 1
        assert set(lexicons_of(folder)) & set(lexicon_of(exported.opened.codec).glossary.terms)
    reopened = nmt.load(tmp_path / "huggingface")
    assert (reopened.config.params.beam_width, reopened.translate(lines)) == (4, own)
    files = [
        "--features_file",
        write_lines(tmp_path / "in", lines),
        "--predictions_file",
        tmp_path / "out",
    ]
    files.append("--log_prediction_time")
    assert main(["infer", "--checkpoint_path", *map(str, [tmp_path / "ctranslate2", *files])]) == 0
    assert f"Translated {len(lines)} lines in" in capsys.readouterr().err
    assert (tmp_path / "out").read_text().splitlines() == own
    script = (
        f"import json, sys, nmt; found = nmt.load('{tmp_path}/ctranslate2').translate({lines})"
        "; print(json.dumps([found, 'tensorflow' in sys.modules]))"
    )
    assert json.loads(subprocess.check_output([sys.executable, "-c", script])) == [own, False]


def test_a_symbol_that_training_never_met_is_carried_over(tuned):
    (text,) = nmt.load(tuned[1].folder).translate(["Bjørn's dog ★ if α ≤ 2 in Москва or 中文"])
    assert [text.count(symbol) for symbol in ("Bjørn", *"★α≤", "Москва", "中文")] == [1] * 6


def test_a_term_may_have_characters_that_training_never_met(tuned):
    (text,) = nmt.load(tuned[1].folder).translate(["A town"], glossary={"town": "Tromsø"})
    assert text.count("Tromsø") == 1


def test_a_character_that_training_seldom_met_is_carried_too(hub_folder, tmp_path):
    config = config_of(tmp_path, hub_folder("mt5"), "mt5", data={"placeholders": True})
    with open(config[0]["data"]["train_file"], "a") as file:
        file.write("Håkon\tHåkon\nA `b\tEin b\n" + "A ~ {n}\tEin ~ {n}\n" * 100)
    codec = make_plan(config).codec
    description, files = store_codec(codec)
    codec = restore_codec(description, files.__getitem__)
    # The translators replace `, and show ~ often enough. A brace they show only in placeholders.
    (sentence,) = Line(1, "Håkon a ` ~ {", codec, RunConfig())
    assert sentence.text == "X a ` ~ Y"


def test_the_real_t5_is_shown_nothing_that_it_cannot_read():
    codec = open_model("google-t5/t5-small", RunConfig()).codec
    characters = list(map(chr, [*range(0x3400), *range(0xFB00, 0x10000)]))
    lines = (Line(1, f"A {c} e{c}a", codec, RunConfig()) for c in characters)
    unknown = codec.source.unknown_id
    assert [line.text for line in lines if any(unknown in own.ids for own in line)] == []


def test_compare_lends_a_pretrained_model_the_others_search(tuned, tmp_path, capsys):
    config, result = tuned
    lines = write_lines(tmp_path / "test", ["A dog"])
    flags = [config[0]["train"]["init_from"], str(result.folder), "--features_file", lines]
    flags += ["--labels_file", lines, "--set", "params.maximum_decoding_length=2"]
    flags += ["--set", "data.source_language=en", "--set", "data.target_language=de"]
    assert main(["compare", *flags]) == 0
    assert "the beams differ" not in capsys.readouterr().err
    greedy = ["--set", "params.beam_width=1", "--output_dir", str(tmp_path / "greedy")]
    assert main(["import", flags[0], *greedy]) == 0
    assert main(["compare", greedy[-1], *flags[1:]]) == 0
    assert f"the beams differ (1 for {greedy[-1]}, 4 for {flags[1]})" in capsys.readouterr().err


def test_new_terms_join_the_stored_ones_and_win(tuned, monkeypatch):
    model, shown = nmt.load(tuned[1].folder), []
    source, encode = model.opened.codec.source, model.opened.codec.source.encode
    monkeypatch.setattr(source, "encode", lambda lines: shown.extend(lines) or encode(lines))
    hints = []
    for glossary in (None, {"cat": "Kater"}, {"dog": "Rüde"}):
        model.translate(["A dog, a cat"], glossary=glossary)
        tries = [line for line in shown if "A " in line and "," in line]
        hints += [[t for t in ("Hund", "Kater", "Rüde") if t in line] for line in tries[:2]]
        shown.clear()
    assert hints == [[], ["Hund"], [], ["Hund", "Kater"], [], ["Rüde"]]  # each is tried unaided


def test_a_glossary_is_read_by_the_models_languages(tuned, tmp_path):
    file = write_lines(tmp_path / "terms.tsv", ["de\ten", "Kater\tcat"])
    codec = nmt.load(tuned[1].folder, {"data.glossary": file}).opened.codec
    assert codec.markup.glossary.terms[0] == ("cat", "Kater")


def test_infer_fills_a_catalog_far_from_the_runs_files(tuned, tmp_path, request):
    import polib

    glossary = tuned[1].folder.parent / "terms.tsv"
    glossary.rename(tmp_path / "aside")
    request.addfinalizer(lambda: (tmp_path / "aside").rename(glossary))
    (tmp_path / "a.po").write_text('#, python-format\nmsgid "Open %(name)s\\n"\nmsgstr ""\n')
    flags = [
        "--features_file",
        str(tmp_path / "a.po"),
        "--predictions_file",
        str(tmp_path / "b.po"),
    ]
    assert main(["infer", "--model_dir", str(tuned[1].folder), *flags]) == 0
    (entry,) = polib.pofile(str(tmp_path / "b.po"))
    assert entry.fuzzy and entry.msgstr.count("%(name)s") == 1 and entry.msgstr.endswith("\n")


def test_a_model_remembers_its_markup_and_a_run_cannot_gain_one(tuned, run, corpus, tmp_path):
    config = config_of(tmp_path, tuned[1].folder, "marian")
    plan = make_plan(config)
    assert plan.config.data.placeholders == [r"\[\w\]"] and not plan.added_tokens
    with pytest.raises(UserError, match="needs more tokens"):
        make_plan(
            str(run.parent / "run.yml"), Checkpoint(run / "ckpt-120"), {"data.placeholders": True}
        )


def test_tokens_from_update_vocab_train_under_lora(run, corpus, tmp_path):
    flags = ["--add_tokens", "Kubernetes", "Podman", "--output_dir", str(tmp_path / "start")]
    assert main(["update_vocab", "--model_dir", str(run), *flags]) == 0
    file = write_lines(tmp_path / "a.tsv", ["A Kubernetes\tEin Podman"] * 4)
    one_update = {"max_step": 1, "batch_type": "examples", "effective_batch_size": 4}
    keys = {"train": {"init_from": tmp_path / "start", **one_update}, "params": {"lora": {}}}
    nmt.train({"model_dir": tmp_path / "run", "data": {"train_file": file}, **keys})
    before, after = (weights_of(tmp_path / p)["embeddings/shared"] for p in ("start", "run/ckpt-1"))
    assert (before[-1] != before[-2]).any() and (before[-2:] != after[-2:]).any(1).all()
    np.testing.assert_array_equal(before[:-2], after[:-2])


@pytest.mark.parametrize(("scale", "pace"), [(None, 4), pytest.param(2, 2, marks=pytest.mark.slow)])
def test_new_rows_outpace_the_rest_under_adafactor_too(hub_folder, tmp_path, scale, pace):
    groups = [{"variables": ["embeddings"], "learning_rate_scale": scale}] if scale else []
    params = {"optimizer": "Adafactor", "learning_rate": 0.01, "groups": groups}
    config = config_of(tmp_path, hub_folder("mt5"), "mt5", params=params, train={"max_step": 1})
    plan = make_plan(config)
    before, after = plan.initial.weights(), weights_of(nmt.train(config).folder / "ckpt-1")

    def step(name, rows=slice(None)):
        return np.linalg.norm((after[name] - before[name])[rows]) / np.linalg.norm(
            before[name][rows]
        )

    assert 0.005 < step("decoder/layer_0/ffn/inner/kernel") < 0.0101
    assert step("embeddings/shared", plan.added_tokens["source"]) == pytest.approx(
        0.01 * pace, rel=0.2
    )


def test_t5_is_tuned_with_its_own_optimizer(hub_folder, tmp_path):
    plan = make_plan(config_of(tmp_path, hub_folder("mt5"), "mt5"))
    assert plan.config.params.optimizer == "Adafactor"
