import json
import shutil

import pytest
from sacrebleu.metrics import BLEU
from sacrebleu.significance import PairedTest

from nmt.cli import main
from nmt.evaluation.bleu_tokenizers import chosen_tokenizer
from tests.support import write_lines
from tools.demo_corpus import sentence_pairs

HOSTILE = '</div></td><script>document.title = "ran"</script><img src=x onerror=alert(1)> $rows'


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


@pytest.mark.parametrize("count", [60, pytest.param(5000, marks=pytest.mark.slow)])
def test_the_page_works_in_a_browser(tmp_path, capsys, count):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    pairs = [("Open %s", "افتح الملف %s."), ("A folder", "Ein Ordner"), (HOSTILE, HOSTILE)]
    sources, references = zip(*pairs, *sentence_pairs(count - 3), strict=True)
    first = [references[0], "Eine Mappe", HOSTILE, *spoiled(references[3:], 2)]
    systems = {"<i>old": first, "new": ["افتح المجلد.", *references[1:]]}
    flags = "--glossary", write_lines(tmp_path / "terms.tsv", ["folder\tOrdner"])
    compare(tmp_path, capsys, sources, references, systems, *flags, "--output", tmp_path / "a.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "a.html").as_uri())
        rows = page.locator("#sentences tbody tr")

        def lines():
            return rows.evaluate_all("rows => rows.map(row => Number(row.dataset.line))")

        assert "new is better than" in page.inner_text("#verdict") and "<i>old" in page.inner_text(
            "#verdict"
        )
        assert len(lines()) == count and lines()[0] == 2
        page.select_option("[name=order]", "loss")
        assert lines()[0] == 1 and rows.first.locator("ins").all_inner_texts() == ["المجلد"]
        direction = "cells => cells.map(cell => getComputedStyle(cell).direction)"
        assert rows.first.locator("div").evaluate_all(direction) == ["ltr", "rtl", "rtl", "rtl"]
        page.select_option("[name=order]", "line")
        assert rows.nth(2).locator("div").all_inner_texts() == [HOSTILE] * 4
        for kind, line in (("broken", 1), ("missed", 2)):
            page.check(f"[name={kind}]")
            assert lines() == [line] and page.inner_text("#shown") == "1"
            page.uncheck(f"[name={kind}]")
        assert page.title() == "Translations compared" and len(requests) == 1
