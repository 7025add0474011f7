"""The suite that trains on small corpora with no key set."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sacrebleu import corpus_bleu, corpus_chrf

import nmt
from nmt.text import read_lines
from tools.benchmarks.bench import NMT, Bench
from tools.benchmarks.measure import header, measure, row


class Corpus(NamedTuple):
    folder: str  # beside Multi30k's
    source: str
    target: str
    test: str = "test"


CORPORA = [
    Corpus("irish", "en", "ga"),
    Corpus("bribri", "es", "bzd"),
    Corpus("phoenix", "gloss", "de"),
    Corpus("sorbian", "de", "dsb"),
    Corpus("multi30k", "en", "de", "test_2016_flickr"),
]
_COLUMNS = "BLEU", "chrF", "Names copied", "BLEU in any case", "The same, from capitals"


def small_corpora(bench: Bench) -> None:
    """a config of only the files, on five small corpora; takes over two hours on one core"""
    header("Corpus", "Set", "Processor minutes", "Pairs also in training", *_COLUMNS)
    for corpus in CORPORA:
        minutes = train(bench, corpus)
        for name in ("val", corpus.test):
            seen = f"{share_in_training(bench, corpus, name):.0%}"
            row(corpus.folder, name, f"{minutes:.0f}", seen, *scores(bench, corpus, name))


def train(bench: Bench, corpus: Corpus) -> float:
    """Returns the run's processor minutes."""
    files = *_files(bench, corpus, "train"), *_files(bench, corpus, "val")
    keys = "train_features_file", "train_labels_file", "eval_features_file", "eval_labels_file"
    config = {"model_dir": corpus.folder, "data": dict(zip(keys, map(str, files), strict=True))}
    (path := bench.folder / f"{corpus.folder}.yml").write_text(json.dumps(config))
    process = measure([*NMT, "train", "--config", path], bench.folder, **bench.environment)
    return process.seconds * process.cores / 60


def scores(bench: Bench, corpus: Corpus, name: str) -> list[str]:
    """Those of `_COLUMNS`, for the run's `best/`."""
    sources, references = zip(*_pairs(bench, corpus, name), strict=True)
    model = nmt.load(bench.folder / corpus.folder)
    texts = model.translate(sources)
    from_capitals = model.translate([source.upper() for source in sources])
    return [
        f"{corpus_bleu(texts, [references], force=True).score:.1f}",
        f"{corpus_chrf(texts, [references]).score:.1f}",
        _names_copied(sources, references, texts),
        *(f"{bleu_in_any_case(own, references):.1f}" for own in (texts, from_capitals)),
    ]


def share_in_training(bench: Bench, corpus: Corpus, name: str) -> float:
    """Of the set's pairs. A score on those measures memory."""
    trained, pairs = set(_pairs(bench, corpus, "train")), _pairs(bench, corpus, name)
    return sum(pair in trained for pair in pairs) / len(pairs)


def _pairs(bench: Bench, corpus: Corpus, name: str) -> list[tuple[str, str]]:
    sources, targets = (map(str.strip, read_lines(path)) for path in _files(bench, corpus, name))
    return list(zip(sources, targets, strict=True))


def _files(bench: Bench, corpus: Corpus, name: str) -> list[Path]:
    folder = bench.data.parent / corpus.folder
    return [folder / f"{name}.{language}.gz" for language in (corpus.source, corpus.target)]


def _names_copied(sources: Sequence[str], references: Sequence[str], texts: Sequence[str]) -> str:
    """Of the numbers and the words with a capital that a source shares with its reference."""
    copied: list[bool] = []
    for lines in zip(sources, references, texts, strict=True):
        source, reference, text = (set(re.findall(r"\w\w+|\d", line)) for line in lines)
        names = (word for word in source & reference if word[0].isupper() or word[0].isdigit())
        copied += (name in text for name in names)
    return f"{sum(copied) / len(copied):.0%}" if copied else ""


def bleu_in_any_case(texts: Sequence[str], references: Sequence[str]) -> float:
    """Case folding, unlike lower-casing, takes `SS` for `ß`."""
    texts, references = ([line.casefold() for line in lines] for lines in (texts, references))
    return corpus_bleu(texts, [references], force=True).score
