import codecs
import json
import math
import os
import random
import subprocess
import sys

import numpy as np
import pytest

import nmt
from nmt.batching.pharaoh import linked_pairs
from nmt.checkpoints.stored_settings import for_translating
from nmt.cli import main
from nmt.config.corpora import Cleaning
from nmt.config.resolver import resolve
from nmt.corpus.cleaning.detector import FaultDetector, repaired, verdict
from nmt.corpus.cleaning.exact_math import log2
from nmt.corpus.cleaning.words import words_of
from nmt.corpus.corpora import training_texts
from nmt.corpus.pairs import Pair
from nmt.corpus.validation_sets import read_eval_sets
from nmt.errors import UserError
from nmt.text import read_lines
from tests.corpus.formats import slow
from tests.support import ROOT, load_config, make_plan, weights_of, write_config, write_lines
from tools.benchmarks.spoiling import Spoiler
from tools.demo_corpus import sentence_pairs

*GOOD, (EN, DE), VALIDATION = sentence_pairs(602)
LONG = max(GOOD, key=lambda pair: len(pair[0]))
# One pair for each rule, which that rule alone drops.
BAD = {
    "untranslated": (EN, EN.upper()),
    "language": (EN, "Kaksi nuorta poikaa pelaa jalkapalloa puistossa lähellä järveä."),
    "swapped": (DE, EN),
    "length": (LONG[0], " ".join(LONG[1].split()[:4])),
    "numbers": (f"12 {EN}", f"21 {DE}"),
    "junk": (EN, f'<span class="x">{DE}</span>'),
    "misaligned": (
        "A small dog sees the beautiful flower because the king loves a horse.",
        "Die alte Katze hilft einem grauen Lehrer, obwohl fünf Vögel drei Boote malen.",
    ),
    "mojibake": (EN, DE[:-2] + "\ufffd."),
    "validation": (f" {VALIDATION[0].upper().replace('.', ' .')}".strip(), VALIDATION[1]),
}
RIGHT = "The bird sees twenty apples.", "Der Vogel sieht zwanzig Äpfel."
GARBLED = RIGHT[0], RIGHT[1].encode().decode("cp1252")
_CHAINED = ("untranslated", "swapped", "misaligned", "mojibake")  # later rules depend on these
NOISY = [*BAD.values(), GARBLED, ("", "Leer."), *GOOD]


def reasons(pairs):
    faults = FaultDetector([Pair(*pair) for pair in pairs], ()).sample_faults
    return [verdict(fault, Cleaning())[0] for fault in faults]


def config_for(folder, pairs, data=(), **sections):
    folder.mkdir(exist_ok=True)
    for side, language in enumerate(("en", "de")):
        write_lines(folder / f"train.{language}", [pair[side] for pair in pairs])
        write_lines(folder / f"val.{language}", [VALIDATION[side]])
    return write_config(folder, folder, with_eval=True, data=dict(data), **sections)


def cleaned(config, *settings):
    """The lines that `nmt-main clean` keeps and drops."""
    output = f"{config}.{len(os.listdir(os.path.dirname(config)))}"
    flags = [part for setting in settings for part in ("--set", setting)]
    assert main(["clean", "--config", config, "--output_dir", output, *flags]) == 0
    files = (f"{output}/{name}.jsonl" for name in ("kept", "dropped"))
    return [[json.loads(line) for line in read_lines(file)] for file in files]


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    return config_for(tmp_path_factory.mktemp("noisy"), NOISY)


def test_clean_lists_every_pair_and_prints_the_counts(noisy, capsys):
    kept, dropped = cleaned(noisy)
    expected = [*BAD, None, "empty"]
    assert dropped == [
        {"pair": number, "source": source, "target": target, "reason": reason}
        for number, (reason, (source, target)) in enumerate(zip(expected, NOISY, strict=False), 1)
        if reason
    ]
    assert [(line["source"], line["target"]) for line in kept] == [RIGHT, *GOOD]
    assert [line["pair"] for line in kept] == [10, *range(12, 612)]
    assert json.loads(capsys.readouterr().out) == {
        "pairs": 611,
        "kept": 601,
        "dropped": 10,
        "repaired": 1,
        "reasons": dict.fromkeys([*BAD, "empty"], 1),
    }


@pytest.mark.parametrize(
    "rule", [*_CHAINED, *slow(*sorted(Cleaning.model_fields.keys() - _CHAINED))]
)
def test_a_rule_that_is_off_keeps_its_pairs(noisy, rule):
    kept, dropped = cleaned(noisy, "data.clean=true", f"data.clean.{rule}=false")
    assert {line["reason"] for line in dropped} == {*BAD, "empty"} - {rule}
    repair = GARBLED if rule == "mojibake" else RIGHT
    assert [(line["source"], line["target"]) for line in kept[:2]] == [BAD[rule], repair]


def test_the_spellings_of_the_key():
    def rules(value):
        return load_config([], {"data": {"clean": value}}).data.clean

    assert (rules(True), rules(False), rules(None)) == (Cleaning(), None, None)
    assert rules({"junk": False}) == Cleaning(junk=False)
    with pytest.raises(UserError, match="data.clean.number: unknown key; did you mean numbers"):
        rules({"number": False})
    with pytest.raises(UserError, match="data.clean: expected true, false, or rules"):
        rules(["numbers"])


def test_clean_spares_a_full_folder_and_needs_a_corpus(noisy, tmp_path, capsys):
    assert main(["clean", "--config", noisy, "--output_dir", os.path.dirname(noisy)]) == 2
    assert "is not empty" in capsys.readouterr().err
    assert main(["clean", "--set", "data.clean=true", "--output_dir", str(tmp_path)]) == 2
    assert "no corpus to clean" in capsys.readouterr().err


def test_several_corpora_are_numbered_apart_and_keep_their_weights(tmp_path, capsys):
    files = [write_lines(tmp_path / name, ["\tx", "One\u2028cat\tEine Katze"]) for name in "ab"]
    weights = [write_lines(tmp_path / f"w{n}", [1, n]) for n in (2, 3)]
    data = {"train_file": files, "example_weights": weights}
    (tmp_path / "run.yml").write_text(json.dumps({"data": data}))
    kept, _ = cleaned(str(tmp_path / "run.yml"))
    assert [(k["corpus"], k["pair"], k["weight"]) for k in kept] == [
        (files[0], 2, 2),
        (files[1], 2, 3),
    ]
    assert len(next(tmp_path.glob("*/kept.jsonl")).read_text().splitlines()) == 2
    warnings = capsys.readouterr().err
    assert (
        "example_weights does not fit" in warnings and "too few to find wrong languages" in warnings
    )


def test_check_gives_the_rates_and_the_plan_counts_by_reason(noisy, tmp_path, eager):
    (finding,) = (text for text in nmt.check(noisy).findings if "data.clean" in text)
    assert "data.clean: true would drop 1.64% of 611 pairs" in finding
    assert "0.16% misaligned" in finding and "repair mojibake in 0.16%" in finding
    plan = str(nmt.check(noisy, {"data.clean": True}))
    assert "601 pairs kept, 10 dropped (1 " in plan and "), 1 repaired" in plan
    assert "1 with swapped sides" in plan and "data.clean drops 1.64%" in plan
    assert "data.clean: true would drop 0% of 600" in str(nmt.check(config_for(tmp_path, GOOD)))


def test_a_corpus_of_copies_is_found_and_refused(tmp_path, eager):
    config = config_for(tmp_path, [(source, source) for source, _ in GOOD])
    assert "100.00% untranslated copies" in "".join(nmt.check(config).findings)
    with pytest.raises(UserError, match=r"drops 600 of the 600 pairs \(untranslated: 600\)"):
        make_plan(config, overrides={"data.clean": True})


def test_a_corpus_that_is_misaligned_throughout_is_named(tmp_path, eager):
    sources, targets = zip(*sentence_pairs(1200), strict=True)
    config = config_for(tmp_path, list(zip(sources, targets[::-1], strict=True)), {"clean": True})
    assert "most of it is misaligned" in "".join(nmt.check(config).findings)


def test_a_cleaned_run_is_the_run_on_the_kept_pairs_and_resumes_exactly(tmp_path, eager):
    def trained(name, pairs, clean, *ends):
        weights = write_lines(tmp_path / f"{name}.weights", [len(p[0]) % 3 for p in pairs])
        data = {"clean": clean, "example_weights": weights}
        sections = {"params": {"dropout": 0.2}, "eval": {"scorers": []}}
        config = config_for(tmp_path / name, pairs, data, **sections)
        for end in ends:
            run = nmt.train(config, {"train.max_step": end})
        return weights_of(run.folder / "ckpt-3")

    ours, theirs = trained("a", NOISY, True, 2, 3), trained("b", [RIGHT, *GOOD], False, 3)
    assert all(np.array_equal(ours[name], theirs[name]) for name in theirs)


def test_the_kept_pairs_work_as_a_train_file(tmp_path):
    config = config_for(tmp_path, NOISY)
    cleaned(config)
    (kept,) = tmp_path.glob("*/kept.jsonl")
    (text,) = make_plan(config, overrides={"data.train_file": str(kept)}).texts
    assert [pair[:2] for pair in text] == [RIGHT, *GOOD]


def test_what_a_reader_leaves_out_is_counted_beside_the_bad_pairs(noisy, tmp_path, capsys):
    entries = [RIGHT, ("Quit", ""), ("Save the file", "Save the file")]
    catalog = write_lines(tmp_path / "de.po", (f'msgid "{s}"\nmsgstr "{t}"\n' for s, t in entries))
    cleaned(noisy, f"data.train_file={catalog}")
    assert "since they make no pair: 1 " in capsys.readouterr().err
    with pytest.warns(UserWarning, match="data.clean drops 1 of the 2 pairs"):
        plan = make_plan(noisy, overrides={"data.train_file": catalog, "data.clean": True})
    assert list(plan.stream.mixture.corpora[0].stats.dropped.values()) == [1, 1]


def test_eval_holds_out_the_pairs_that_the_cleaned_run_did(tmp_path):
    copies = [(source, source) for source, _ in GOOD[-40:]]
    plan = make_plan(config_for(tmp_path, [*GOOD[:150], *copies], {"clean": True, "hold_out": 30}))
    later = resolve(for_translating(plan.config.to_dict(), load_config([]))).config
    assert read_eval_sets(later) == plan.eval_sets


def test_alignments_stay_with_their_pairs_and_a_repaired_pair_loses_its_own(tmp_path):
    path = write_lines(tmp_path / "links", [f"0-{number}" for number in range(len(NOISY))])
    (text,) = training_texts(load_config([config_for(tmp_path, NOISY, {"clean": True})]).data, None)
    expected = [(RIGHT[1], ""), *((pair[1], f"0-{n}") for n, pair in enumerate(GOOD, 11))]
    assert [(pair.target, pair.links) for pair in linked_pairs(text, path)] == expected


def test_pairs_are_held_out_after_cleaning_and_leak_in_no_spelling(tmp_path):
    pairs = [
        *GOOD[:150],
        *((s.upper(), t) for s, t in GOOD[:150]),
        *((s, s) for s, _ in GOOD[-99:]),
    ]
    plan = make_plan(config_for(tmp_path, pairs, {"clean": True, "hold_out": 30}))
    held = {pair.source.lower() for pair in plan.eval_sets["held_out"]}
    assert held <= {source.lower() for source, _ in GOOD[:150]}
    assert len(plan.stream.mixture.corpora[0]) == 300 - 2 * len(held)


def test_the_faults_are_cached_for_any_rules(noisy, monkeypatch):
    first = make_plan(noisy, overrides={"data.clean": True})
    monkeypatch.setattr("nmt.corpus.cleaning.scan.FaultDetector", None)
    second = make_plan(noisy, overrides={"data.clean.junk": False})
    assert [len(plan.stream.mixture.corpora[0]) for plan in (first, second)] == [601, 602]
    assert first.start.data != second.start.data


def test_pairs_beyond_the_sample_are_judged_alike_in_any_order(tmp_path, monkeypatch):
    monkeypatch.setattr("nmt.corpus.cleaning.scan._SAMPLE_COST", 150_000)
    monkeypatch.setattr("nmt.corpus.cleaning.scan._BLOCK_COST", 50_000)
    monkeypatch.setattr("nmt.corpus.cleaning.misaligned._CHUNK_LINKS", 5000)
    monkeypatch.setattr("nmt.corpus.cleaning.misaligned._MAX_LINKS", 30_000)
    pairs = [*sentence_pairs(1500, seed=1), *list(BAD.values()) * 9]  # repeats vouch for nothing
    for name in "ab":
        random.Random(name).shuffle(pairs)
        _, dropped = cleaned(config_for(tmp_path / name, pairs))
        found = sorted((line["reason"], (line["source"], line["target"])) for line in dropped)
        assert found == sorted(list(BAD.items()) * 9)


def test_logarithms_are_near_and_add_up_exactly():
    values = np.random.default_rng(0).lognormal(0, 20, 1000)
    assert np.abs(log2(values) - np.log2(values)).max() < 0.01
    assert log2(values).sum() == math.fsum(log2(values))


_SCORES = """
import hashlib
from nmt.corpus.cleaning.detector import FaultDetector
from nmt.corpus.pairs import Pair
from tools.benchmarks.spoiling import Spoiler
from tools.demo_corpus import sentence_pairs
pairs = Spoiler(good := sentence_pairs(800), [s[::-1] for s, _ in good], 0).spoil(0.3)[0]
judge = FaultDetector([Pair(*pair) for pair in pairs], ())
counts = [direction._counts.tobytes() for direction in judge._misaligned._model._directions]
print(judge.sample_faults, hashlib.sha256(b"".join(counts)).hexdigest())
"""


def test_another_processor_and_hash_seed_give_the_same_bits():
    found = np.show_config("dicts")["SIMD Extensions"].get("found", [])
    plain = {"NPY_DISABLE_CPU_FEATURES": " ".join(found), "PYTHONHASHSEED": "1"}
    first, second = (
        subprocess.check_output([sys.executable, "-c", _SCORES], cwd=ROOT, env=os.environ | keys)
        for keys in (plain, {"PYTHONHASHSEED": "2"})
    )
    assert first == second


@pytest.mark.parametrize(
    ("source", "target", "reason"),
    [
        ("It costs 1,250.50 euros", "Es kostet 1.250,50 Euro", None),
        ("12500 people", "12\u202f500 personnes", None),
        ("2 dogs and 25 cats", "Zwei Hunde und fünfundzwanzig Katzen", None),
        ("On 03/12/2020", "Am 12.3.2020", None),
        ("On March 3, 2020", "2020年3月3日", None),
        ("At 5 pm", "Um 17:00 Uhr", None),
        ("5 million people", "5.000.000 Menschen", None),
        ("1.5 million people", "150万人", None),
        ("In the 1980s", "In den 80ern", None),
        ("In 2020", "ในปี ๒๕๖๓", None),
        ("Page 128", "صفحة ١٢٨", None),
        ("Call 555 12 34", "Ruf 5551234 an", None),
        ("Read %s from %.255s", "Aus %2$.255s %1$s lesen", None),
        ("Take 10 pills", "Nimm 100 Tabletten", "numbers"),
        ("Take 5 pills", "Nimm 17 Tabletten", "numbers"),
        ("Page 128", "صفحة ١٢٩", "numbers"),
        ("A house", "Ein Haus von 1984", "numbers"),
        ("<b>Save</b> the file", "Datei <b>speichern</b>", None),
        ("Usage: cp <file> [options]", "Aufruf: cp <Datei> [Optionen]", None),
        ("Copy FILE to DIR or DEST", "将<文件>复制到<目录>或<目标>", None),
        ("Tom & Jerry: 5 < 6", "Tom und Jerry: 5 < 6", None),
        ("He said yes", "Er sagte: „Ja“, – (endlich)!", None),
        ("<div>A dog</div>", "<div>Ein Hund</div>", "junk"),
        ("A dog", "Ein&nbsp;Hund", "junk"),
        ("A dog", "Ein Hund www.example.org", "junk"),
        ("A dog", "Ein Hund ★★ ## ►", "junk"),
        ("A dog", "???", "junk"),
        ("=-=-=-=-=-", "=-=-=-=-=-", "junk"),
        ("OK", "OK", None),
        ("%s: %s", "%s: %s", None),
        ("Microsoft Windows 11", "Microsoft Windows 11", None),
        ("図書館", "図書館", None),
        ("Save the file.", "save the  file", "untranslated"),
    ],
)
def test_the_rules_that_need_no_corpus(source, target, reason):
    assert reasons([(source, target)]) == [reason]


def test_a_corpus_that_spells_its_numbers_out_is_left_alone():
    pairs = [(f"{n} years", "viele hundert Jahre") for n in range(901, 931)]
    assert reasons(pairs) == [None] * 30


@pytest.mark.parametrize("text", ["Größe „ändern“", "保存文件", "บันทึกไฟล์", "Сохранить файл"])
def test_mojibake_is_repaired_and_sound_text_is_not(text):
    garbled = text.encode().decode("latin-1")
    assert repaired(Pair(garbled, text, 2)) == Pair(text, text, 2)


def test_scripts_without_spaces_are_cut_into_words():
    assert words_of("打开PDF文件ファイル") == ["打", "开", "pdf", "文", "件", "ファイル"]
    assert words_of("เปิดแฟ้ม 2") == ["เปิด", "ดแฟ้", "แฟ้ม", "2"]


def test_interface_strings_survive_among_sentences():
    strings = [
        ("OK", "OK"),
        ("Status", "Status"),
        ("No", "Nein"),
        ("Undo", "Rückgängig machen"),
        ("_Save As…", "Speichern _unter …"),
        ("dog", "Katze"),
    ]
    assert set(reasons([*strings, *GOOD])) == {None}


def test_words_that_the_corpus_carries_over_are_no_copies():
    name = "Royal Albert Hall"
    visits = [(f"{source} {name}", f"{target} {name}") for source, target in GOOD[:5]]
    assert reasons([(name, name)]) == ["untranslated"]
    assert reasons([(name, name), *visits])[0] is None


def _in_script(first, letters, space):
    """German in another script, with each word in as many letters."""

    def spell(word):
        chance = random.Random(word.lower().strip(".,"))
        return "".join(chr(first + chance.randrange(letters[1])) for _ in range(letters[0]))

    return lambda text: space.join(map(spell, text.split()))


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: codecs.encode(text, "rot13"),
        _in_script(0x4E00, (2, 900), ""),
        _in_script(0x0E01, (4, 40), ""),
    ],
    ids=["an unknown language", "Chinese characters", "Thai letters"],
)
def test_any_language_keeps_its_pairs_and_loses_the_bad_ones(rewrite):
    pairs = [(source, rewrite(target)) for source, target in [BAD["misaligned"], *GOOD]]
    found = reasons([pairs[1][::-1], *pairs])
    assert found[:2] == ["swapped", "misaligned"]
    assert sum(map(bool, found[2:])) <= len(GOOD) * 0.015


@pytest.mark.parametrize("pairs", [[], [("", "")], [("7", "8")] * 150, [("…", "x" * 10**5)]])
def test_odd_corpora_get_a_verdict_for_each_pair(pairs):
    assert len(reasons(pairs)) == len(pairs)


@pytest.mark.parametrize(
    ("language", "third", "size"),
    [("fr", "de", 9000), pytest.param("de", "fr", None, marks=pytest.mark.slow)],
)
def test_the_targets_on_spoiled_multi30k(multi30k, language, third, size):
    sources, targets, foreign = (
        [line.strip() for line in read_lines(multi30k / f"train.{code}.gz")][:size]
        for code in ("en", language, third)
    )
    spoiler = Spoiler(list(zip(sources, targets, strict=True)), foreign, seed=2)
    pairs, kinds = spoiler.spoil(0.1)
    is_dropped, kinds = np.array(list(map(bool, reasons(pairs)))), np.array(kinds)
    is_right = np.array(
        [repaired(Pair(*a))[:2] == b for a, b in zip(pairs, spoiler.pairs, strict=True)]
    )
    is_spoiled = kinds.astype(bool)
    assert (is_dropped | ~is_right)[~is_spoiled].mean() <= 0.015
    assert (is_dropped | is_right)[is_spoiled].mean() >= 0.96
    for kind in spoiler.ways:
        assert (is_dropped | is_right)[kinds == kind].mean() >= 0.9, kind
