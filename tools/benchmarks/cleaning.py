"""`data.clean` on corpora that its thresholds were not set on, and beside OpusFilter.

They were set on the first half of English-German Multi30k, spoiled with seed 0, and on the
catalogs of command-line programs and libraries, none of which is among `PACKAGES`.
"""

import json
import random
import string
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import polib
import yaml

from nmt.text import read_lines
from tools.benchmarks.bench import Bench, summaries
from tools.benchmarks.measure import header, measure, megabytes, row
from tools.benchmarks.peers import opusfilter_command
from tools.benchmarks.spoiling import Pair, Spoiler

FAST = Path(__file__).resolve().parents[2] / "config" / "multi30k-fast.yml"
PACKAGES = "evince-common gedit-common nautilus-data pidgin-data util-linux-locales vlc-l10n"
SCRIPTS = {"de": "Latin", "fr": "Latin", "ru": "Cyrillic", "zh_CN": "Han", "th": "Thai"}
_SEED = 1

Outcome = list[Pair | None]  # each pair as it is kept


def cleaning(bench: Bench) -> None:
    """what `data.clean` finds and loses beside OpusFilter, the BLEU that it wins, and its cost"""
    for part in (spoiled, catalogs, bleu, million):
        part(bench)
        print()


def spoiled(bench: Bench) -> None:
    columns: dict[str, dict[str, str]] = {}
    for language, third in (("de", "fr"), ("fr", "de")):
        spoiler = _spoiler(bench, language, third)
        pairs, kinds = spoiler.spoil(0.1)
        groups = {way: [n for n, kind in enumerate(kinds) if kind == way] for way in spoiler.ways}
        groups["All spoiled pairs"] = [n for n, kind in enumerate(kinds) if kind]
        clean = [n for n, kind in enumerate(kinds) if not kind]
        for name, cleaner in _CLEANERS.items():
            kept = cleaner(bench, pairs, language)
            columns[f"en-{language}, {name}"] = {
                group: _share([kept[n] in (None, spoiler.pairs[n]) for n in numbers])
                for group, numbers in groups.items()
            } | {"Clean pairs lost": _share([kept[n] != pairs[n] for n in clean])}
    header("Dropped or repaired", *columns)
    for group in next(iter(columns.values())):
        row(group.capitalize(), *(column[group] for column in columns.values()))


def catalogs(bench: Bench) -> None:
    folder = Path(mkdtemp(dir=bench.folder))
    measure(["apt-get", "download", *PACKAGES.split()], folder)
    for package in folder.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)
    header("Catalogs", "Pairs, copies aside", *(f"Lost by {name}" for name in _CLEANERS))
    for language in SCRIPTS:
        entries = (
            entry
            for path in sorted(folder.glob(f"usr/share/locale/{language}/LC_MESSAGES/*.mo"))
            for entry in polib.mofile(str(path))
        )
        texts = ((" ".join(e.msgid.split()), " ".join(e.msgstr.split())) for e in entries)
        pairs = [pair for pair in texts if all(pair)]
        translated = [n for n, (source, target) in enumerate(pairs) if source != target]
        outcomes = (cleaner(bench, pairs, language) for cleaner in _CLEANERS.values())
        losses = (_share([kept[n] != pairs[n] for n in translated]) for kept in outcomes)
        row(language, f"{len(translated):,}", *losses)


def bleu(bench: Bench) -> None:
    spoiler = _spoiler(bench, "de", "fr")
    noisy, scores = spoiler.spoil(0.3)[0], []
    validation = {
        "eval_features_file": str(bench.data / "val.en.gz"),
        "eval_labels_file": str(bench.data / "val.de.gz"),
    }
    header("Corpus", "Validation BLEU")
    for name, pairs, clean in (
        ("As published", spoiler.pairs, False),
        ("30% spoiled", noisy, False),
        ("30% spoiled, with `clean: true`", noisy, True),
    ):
        data = _written(bench, pairs) | validation | {"clean": clean}
        run = bench.command("train", {"data": data}, FAST)[1]
        scores.append([record["bleu"] for record in summaries(run) if "bleu" in record][-1])
        row(name, f"{scores[-1]:.2f}")
    row("Share of the loss won back", f"{(scores[2] - scores[1]) / (scores[0] - scores[1]):.0%}")


def million(bench: Bench, count: int = 1_000_000) -> None:
    """Each pair is one or two of Multi30k's, with an invented name, so that all differ."""
    spoiler, chance = _spoiler(bench, "de", "fr"), random.Random(_SEED)
    pairs, foreign = [], []
    for _ in range(count):
        numbers = chance.sample(range(len(spoiler.pairs)), chance.randint(1, 2))
        name = "".join(chance.choices(string.ascii_lowercase, k=6)).capitalize()
        source, target = (" ".join(spoiler.pairs[n][side] for n in numbers) for side in (0, 1))
        pairs.append((f"{name}: {source}", f"{name}: {target}"))
        foreign.append(spoiler.foreign[numbers[0]])
    pairs, kinds = Spoiler(pairs, foreign, _SEED).spoil(0.1)
    data = _written(bench, pairs)
    del pairs, foreign
    header(f"{count:,} pairs", "Seconds", "Processor seconds", "Peak MB")
    for name in ("`nmt-main clean`", "Again, cached"):
        output = Path(mkdtemp(dir=bench.folder))
        process = bench.command("clean", {"data": data}, flags=["--output_dir", str(output)])[0]
        seconds = process.seconds, process.seconds * process.cores
        row(name, *(f"{value:.0f}" for value in seconds), megabytes(process.peak))
    dropped = {json.loads(line)["pair"] - 1 for line in read_lines(output / "dropped.jsonl")}
    found = [n in dropped for n, kind in enumerate(kinds) if kind not in (None, "mojibake")]
    lost = [n in dropped for n, kind in enumerate(kinds) if not kind]
    print(f"\nDropped: {_share(found)} of the spoiled, mojibake aside; {_share(lost)} of the clean")


def _ours(bench: Bench, pairs: Sequence[Pair], _: str) -> Outcome:
    output = Path(mkdtemp(dir=bench.folder))
    bench.command("clean", {"data": _written(bench, pairs)}, flags=["--output_dir", str(output)])
    kept: Outcome = [None] * len(pairs)
    for line in map(json.loads, read_lines(output / "kept.jsonl")):
        kept[line["pair"] - 1] = line["source"], line["target"]
    return kept


def _opusfilter(bench: Bench, pairs: Sequence[Pair], language: str) -> Outcome:
    """With the rules and thresholds that it proposes itself, told the languages and scripts."""
    files, command = _written(bench, pairs).values(), opusfilter_command()
    folder = Path(mkdtemp(dir=bench.folder))
    flags = ["--langs", "en", language[:2], "--scripts", "Latin", SCRIPTS[language]]
    flags += ["--method", "defaults", "--work-dir", ".", "-o", "rules.yml"]
    measure([command.with_name("opusfilter-autogen"), "--files", *files, *flags], folder)
    measure([command, "rules.yml"], folder)
    steps = yaml.safe_load((folder / "rules.yml").read_text())["steps"]
    outputs = steps[-1]["parameters"]["outputs"]
    kept = set(zip(*(read_lines(folder / name) for name in outputs), strict=True))
    if not kept <= set(pairs):
        raise SystemExit("OpusFilter changed some text, so its pairs cannot be matched")
    return [pair if pair in kept else None for pair in pairs]


_CLEANERS: dict[str, Callable[[Bench, Sequence[Pair], str], Outcome]] = {
    "nmt": _ours,
    "OpusFilter": _opusfilter,
}


def _spoiler(bench: Bench, language: str, third: str) -> Spoiler:
    sources, targets, foreign = (
        [" ".join(line.split()) for line in read_lines(bench.data / f"train.{code}.gz")]
        for code in ("en", language, third)
    )
    return Spoiler(list(zip(sources, targets, strict=True)), foreign, _SEED)


def _written(bench: Bench, pairs: Sequence[Pair]) -> dict[str, Any]:
    """The `data` section of these pairs."""
    folder, data = Path(mkdtemp(dir=bench.folder)), {}
    for side, key in enumerate(("train_features_file", "train_labels_file")):
        path = folder / f"train.{side}"
        with open(path, "w", encoding="utf-8") as file:
            file.writelines(f"{pair[side]}\n" for pair in pairs)
        data[key] = str(path)
    return data


def _share(outcomes: Sequence[bool]) -> str:
    return f"{sum(outcomes) / len(outcomes):.1%}"
