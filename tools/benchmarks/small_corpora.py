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
    leaks: bool = False  # its training file holds nearly all of its validation and test pairs


CORPORA = [
    Corpus("irish", "en", "ga"),
    Corpus("bribri", "es", "bzd"),
    Corpus("phoenix", "gloss", "de"),
    Corpus("sorbian", "de", "dsb", leaks=True),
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
    files = *_training_files(bench, corpus), *_files(bench, corpus, "val")
    keys = "train_features_file", "train_labels_file", "eval_features_file", "eval_labels_file"
    config = {"model_dir": corpus.folder, "data": dict(zip(keys, map(str, files), strict=True))}
    (path := bench.folder / f"{corpus.folder}.yml").write_text(json.dumps(config))
    process = measure([*NMT, "train", "--config", path], bench.folder, **bench.environment)
    return process.seconds * process.cores / 60


def scores(bench: Bench, corpus: Corpus, name: str) -> list[str]:
    """Those of `_COLUMNS`, for the run's `best/`."""
    sources, references = zip(*_pairs(_files(bench, corpus, name)), strict=True)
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
    trained = set(_pairs(_training_files(bench, corpus)))
    pairs = _pairs(_files(bench, corpus, name))
    return sum(pair in trained for pair in pairs) / len(pairs)


def _training_files(bench: Bench, corpus: Corpus) -> list[Path]:
    """For a corpus that leaks, a copy without the pairs that share a side with a scored one."""
    files = _files(bench, corpus, "train")
    if not corpus.leaks:
        return files
    scored = (_pairs(_files(bench, corpus, name)) for name in ("val", corpus.test))
    sentences = {side for pairs in scored for pair in pairs for side in pair}
    kept = [pair for pair in _pairs(files) if sentences.isdisjoint(pair)]
    copies = [bench.folder / f"{corpus.folder}.{path.stem}" for path in files]
    for copy, lines in zip(copies, zip(*kept, strict=True), strict=True):
        copy.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return copies


def _pairs(files: Sequence[Path]) -> list[tuple[str, str]]:
    sources, targets = (map(str.strip, read_lines(path)) for path in files)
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
