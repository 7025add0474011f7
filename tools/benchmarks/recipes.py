"""The suite that sets each of config/recipes beside a run without its idea."""

import json
import time
from pathlib import Path
from typing import Any

from sacrebleu import corpus_bleu, sentence_chrf

import nmt
from nmt.text import read_lines
from tools.benchmarks.bench import NMT, Bench
from tools.benchmarks.measure import header, measure, row
from tools.benchmarks.small_corpora import bleu_in_any_case

RECIPES = Path(__file__).parents[2] / "config/recipes"
# For a few thousand pairs, read many times.
_SMALL = {"params": {"dropout": 0.2}, "train": {"max_step": 420}}
_ONE_LANGUAGE = {"train": {"max_epochs": 1.3}}


def recipes(bench: Bench) -> None:
    """several languages, back-translation, distillation and augmentation, each against its lack"""
    prepare(bench)
    header("Run", "Validation BLEU", "")
    for part in (multilingual, related_language, back_translation, distillation, augmentation):
        part(bench)


def prepare(bench: Bench) -> None:
    for path in bench.data.glob("*.gz"):
        (bench.folder / path.name).symlink_to(path)
    for language in ("en", "de"):
        lines = [f"{line}\n" for line in read_lines(bench.data / f"train.{language}.gz")]
        for name, part in (("few", lines[:3000]), ("some", lines[:5000]), ("rest", lines[5000:])):
            (bench.folder / f"{name}.{language}").write_text("".join(part), encoding="utf-8")


def multilingual(bench: Bench) -> None:
    _plain(bench, "teacher", "train.en.gz", "train.de.gz", _ONE_LANGUAGE)
    _plain(bench, "french", "train.en.gz", "train.fr.gz", _ONE_LANGUAGE)
    model = nmt.load(_exported(bench, _train(bench, "multilingual")))
    for own, other in (("de", "fr"), ("fr", "de")):
        texts = model.translate(_validation(bench, "en"), target_language=own)
        triples = zip(texts, _validation(bench, own), _validation(bench, other), strict=True)
        right = sum(
            sentence_chrf(text, [wanted]).score > sentence_chrf(text, [unwanted]).score
            for text, wanted, unwanted in triples
        )
        row(f"multilingual, into {own}", "", f"{right / len(texts):.1%} in that language")


def related_language(bench: Bench) -> None:
    _plain(bench, "3000", "few.en", "few.de", _SMALL)
    _train(bench, "related-language")


def back_translation(bench: Bench) -> None:
    _plain(bench, "5000", "some.en", "some.de", _SMALL)
    _plain(bench, "de-en", "some.de", "some.en", _SMALL)
    _train(bench, "back-translation")


def distillation(bench: Bench) -> None:
    runs = [bench.folder / "runs/teacher", _train(bench, "distillation")]
    models = [nmt.load(_exported(bench, run)) for run in runs]
    for beam in (4, 1):
        for run, model in zip(runs, models, strict=True):
            seconds = []
            for _ in range(bench.rounds):
                started = time.process_time()
                texts = model.translate(_validation(bench, "en"), beam_width=beam)
                seconds.append(time.process_time() - started)
            bleu = corpus_bleu(texts, [_validation(bench, "de")]).score
            row(f"{run.name}, CTranslate2, beam {beam}", f"{bleu:.2f}", f"{min(seconds):.2f} s")


def augmentation(bench: Bench) -> None:
    for run in (bench.folder / "runs/teacher", _train(bench, "augmentation")):
        model, sources = nmt.load(_exported(bench, run)), _validation(bench, "en")
        for kind, lines in (("normal", sources), ("upper-cased", map(str.upper, sources))):
            bleu = bleu_in_any_case(model.translate(lines), _validation(bench, "de"))
            row(f"{run.name}, {kind} input", f"{bleu:.2f}", "any case")


def _plain(bench: Bench, name: str, source: str, target: str, keys: dict[str, Any]) -> None:
    first, second = (path.split(".")[1] for path in (source, target))
    data = {"train_features_file": source, "train_labels_file": target}
    data |= {"eval_features_file": f"val.{first}.gz", "eval_labels_file": f"val.{second}.gz"}
    data |= {"source_language": first, "target_language": second}
    (path := bench.folder / f"{name}.yml").write_text(json.dumps(keys | {"data": data}))
    _train(bench, name, path)


def _train(bench: Bench, name: str, config: Path | None = None) -> Path:
    run, files = (
        bench.folder / "runs" / name,
        [RECIPES / "base.yml", config or RECIPES / f"{name}.yml"],
    )
    measure(
        [*NMT, "train", "--config", *files, "--model_dir", run], bench.folder, **bench.environment
    )
    records = map(json.loads, read_lines(run / "metrics.jsonl"))
    for eval_set, bleu in {r["eval_set"]: r["bleu"] for r in records if "bleu" in r}.items():
        row(name + f", {eval_set}" * (eval_set != "eval"), f"{bleu:.2f}", "")
    return run


def _exported(bench: Bench, run: Path) -> Path:
    if not (folder := run.with_name(f"{run.name}-served")).exists():
        flags = ["--format", "ctranslate2", "--output_dir", str(folder)]
        measure([*NMT, "export", "--model_dir", run, *flags], bench.folder, **bench.environment)
    return folder


def _validation(bench: Bench, language: str) -> list[str]:
    return [line.strip() for line in read_lines(bench.data / f"val.{language}.gz")]
