import json

import pytest
from sacrebleu.metrics import BLEU
from sacrebleu.significance import PairedTest

from nmt.cli import main
from nmt.config.schema import EvalConfig
from nmt.corpus.pairs import Pair
from nmt.evaluation.bleu_tokenizers import chosen_tokenizer
from nmt.evaluation.scorers import Judge
from nmt.evaluation.scoring import scored, with_mean
from nmt.tokens.markup.markup import Markup
from nmt.tokens.markup.terms import Glossary
from tests.support import train_eagerly, write_config, write_lines
from tools.demo_corpus import sentence_pairs


def compare(folder, capsys, sources, references, systems, *flags):
    files = [write_lines(folder / name, lines) for name, lines in systems.items()]
    test = ["--features_file", write_lines(folder / "sources", sources)]
    test += ["--labels_file", write_lines(folder / "references", references)]
    status = main(["compare", *files, *test, *map(str, flags)])
    output = capsys.readouterr()
    return output.err if status else [json.loads(line) for line in output.out.splitlines()]


def spoiled(lines, every):
    return [line if n % every else " ".join(line.split()[1:]) for n, line in enumerate(lines)]


def test_the_figures_are_sacrebleus(tmp_path, capsys):
    sources, references = zip(*sentence_pairs(60), strict=True)
    systems = {
        "a": spoiled(references, 2),
        "b": spoiled(references, 3),
        "same": spoiled(references, 2),
    }
    flags = "--set", "eval.scorers=[bleu, wer, prf]"
    a, b, same = compare(tmp_path, capsys, sources, references, systems, *flags)
    theirs = PairedTest(list(systems.items()), {"": BLEU()}, [references], "bs")()[1]["BLEU"][1]
    assert (b["bleu"], b["bleu_p"]) == (theirs.score, theirs.p_value) and "bleu_p" not in a
    assert b["bleu_interval"] == pytest.approx([theirs.mean - theirs.ci, theirs.mean + theirs.ci])
    assert same["bleu_p"] == same["wer_p"] == 1 and b["system"].endswith("/b")
    assert b["wer_interval"][0] < b["wer"] < b["wer_interval"][1] and 0 < b["fmeasure_p"] < 1


def test_placeholders_and_terms_are_scored_for_any_system(tmp_path, capsys):
    sources = ["Open %s", "A folder", "%(folder)s", "Two folders"] * 10
    good = ["%s öffnen", "Ein Ordner", "%(folder)s", "Zwei Ordner"] * 10
    bad = ["%s öffnen", "Eine Mappe", "%(Ordner)s", "Zwei Ordner"] * 10
    glossary = write_lines(tmp_path / "terms.tsv", ["folder\tOrdner"])
    a, b = compare(tmp_path, capsys, sources, good, {"a": bad, "b": good}, "--glossary", glossary)
    assert (a["placeholders"], a["terms"], b["placeholders"], b["terms"]) == (50, 50, 100, 100)
    assert b["terms_p"] < 0.01 and a["terms_interval"][0] < 40


@pytest.mark.parametrize(
    ("systems", "flags", "message"),
    [
        ({"a": ["x"]}, [], "two systems"),
        ({"a": ["x"], "b": ["x", "y"]}, [], "has 2 lines, and there are 1"),
        ({"a": ["x"], "b": ["x"]}, ["--output", "b.txt"], "ends in .html"),
        ({"a": ["x"], "b": ["x"]}, ["--set", "eval.scorers=terms"], "needs a glossary"),
    ],
)
def test_faults_are_named(tmp_path, capsys, systems, flags, message):
    assert message in compare(tmp_path, capsys, ["x"], ["x"], systems, *flags)


@pytest.mark.parametrize(
    ("language", "text", "tokenizer"),
    [
        ("zh", "", "zh"),
        ("zho_Hant", "", "zh"),
        ("Japanese", "", "ja-mecab"),
        ("th-TH", "", "char"),
        ("de", "文件", "13a"),
        (None, "无法打开 README 文件", "zh"),
        (None, "設定を開く", "ja-mecab"),
        (None, "Die Hauptstadt heißt auf Chinesisch 北京", "13a"),
    ],
)
def test_bleu_is_tokenised_for_the_language(language, text, tokenizer):
    assert chosen_tokenizer(language, [text]) == tokenizer


def test_chinese_gets_a_score_that_means_something(tmp_path, capsys):
    systems = {"a": ["一只狗在公园里跑步"], "b": ["一只猫在公园里跑步"]}
    _, b = compare(tmp_path, capsys, ["A dog runs"], systems["a"], systems)
    assert b["bleu"] > 50 and "tok:zh" in b["bleu_signature"]


def test_each_system_is_tested_against_every_other(tmp_path, capsys):
    sources, references = zip(*sentence_pairs(60), strict=True)
    systems = {str(every): spoiled(references, every) for every in (2, 3, 4)}
    flags = "--set", "eval.scorers=[bleu, wer]"
    _, b, c = compare(tmp_path, capsys, sources, references, systems, *flags)
    del systems["2"]
    _, alone = compare(tmp_path, capsys, sources, references, systems, *flags)
    for name in ("bleu", "wer"):
        assert c[f"{name}_p_values"] == [c[f"{name}_p"], alone[f"{name}_p"], 1]
        assert b[f"{name}_p_values"][2] == alone[f"{name}_p"] != c[f"{name}_p"]


@pytest.mark.parametrize("name", ["terms", "placeholders"])
def test_a_percentage_of_nothing_is_left_out(name):
    judge = Judge(markup=Markup(glossary=Glossary([("folder", "Ordner")])))
    config = EvalConfig.parse({"scorers": [name], "best_set": "mean"})
    without = scored(config, [Pair("A dog", "Ein Hund")], 0.0, ["Ein Hund"], judge)
    failed = scored(config, [Pair("A folder %s", "Ein Ordner %s")], 0.0, ["Eine Mappe"], judge)
    assert name not in without.metrics
    assert with_mean(config, {"a": without, "b": failed})["mean"].metrics[name] == 0


def test_a_run_refuses_to_follow_terms_that_its_validation_set_lacks(tmp_path, corpus, capsys):
    keys = {"data": {"glossary": {"zebra": "Zebra"}}, "eval": {"best_metric": "terms"}}
    assert main(["check", "--config", write_config(tmp_path, corpus, with_eval=True, **keys)])
    assert "the validation set has no terms" in capsys.readouterr().err


def test_only_a_scorer_that_was_asked_for_is_missed(tmp_path, corpus, capsys):
    keys = {"data": {"placeholders": True}, "train": {"max_step": 1}}
    keys["params"] = {"maximum_decoding_length": 1, "beam_width": 1}
    assert train_eagerly(tmp_path, corpus, with_eval=True, **keys) == 0
    assert "is not scored" not in capsys.readouterr().err
    for verb in (["train"], ["eval"], ["compare", f"{corpus}/val.de", f"{corpus}/val.en"]):
        for flags in ([], ["--set", "eval.scorers=[placeholders]"]):
            assert main([*verb, "--config", f"{tmp_path}/run.yml", *flags]) == 0
            assert ("sources have no placeholders" in capsys.readouterr().err) == bool(flags)


def test_an_interval_of_a_fraction_ends_at_1(tmp_path, capsys):
    sources, references = zip(*sentence_pairs(20), strict=True)
    systems = {"a": ["x", *references[1:]], "b": references}
    a, _ = compare(tmp_path, capsys, sources, references, systems, "--set", "eval.scorers=[rouge]")
    assert a["rouge-1"] < a["rouge-1_interval"][1] == 1
