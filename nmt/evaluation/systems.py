"""Gathers what `compare` compares: each system's translations of one test set."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nmt.config.resolver import ResolvedConfig
from nmt.config.schema import EvalConfig
from nmt.console import warn
from nmt.corpus.pairs import Pair
from nmt.errors import UserError
from nmt.evaluation.comparing import Record, System, compared
from nmt.evaluation.eval_sets import EvalSet
from nmt.evaluation.scorers import Judge
from nmt.inference.opening import open_any
from nmt.runtime.process import Process
from nmt.text import read_lines
from nmt.tokens.directions import LANGUAGE_KEYS, has_own_tags
from nmt.tokens.markup.markup import Markup
from nmt.tokens.markup.settings import markup_of


class Comparison(NamedTuple):
    systems: list[System]
    pairs: list[Pair]
    records: list[Record]
    judge: Judge


def compare_systems(
    paths: Sequence[str],
    sets: Mapping[str, EvalSet],
    config: EvalConfig,
    request: ResolvedConfig,
    process: Process,
) -> Comparison:
    """Each path is a file of translations or a model. `request` applies to every model."""
    name = config.best_set if config.best_set and config.best_set in sets else next(iter(sets))
    if len(sets) > 1:
        warn(f"comparing on the {name} set; --set eval.best_set=NAME picks another")
    pairs, data = sets[name]
    texts = {path: _read(path, len(pairs)) for path in paths if _is_text(path)}
    markup, beams = markup_of(data), {}
    for path in paths:
        if path in texts:
            continue
        model = open_any(request, path, process)
        if model.codec.directions or has_own_tags(model.codec):
            model = model.with_keywords(data.model_dump(include=set(LANGUAGE_KEYS)))
        texts[path] = model.pipeline().best_texts([pair.source for pair in pairs])
        own = model.codec.markup
        markup = Markup(markup.patterns or own.patterns, markup.glossary or own.glossary)
        beams[path] = model.config.params.beam_width
        del model  # one at a time is in memory
    if len(set(beams.values())) > 1:
        warn(
            f"the beams differ ({', '.join(f'{n} for {path}' for path, n in beams.items())}), "
            "which is part of any gain; --set params.beam_width=1 searches alike with all"
        )
    tokenizer = config.bleu_tokenize if "bleu_tokenize" in config.model_fields_set else "auto"
    judge = Judge(tokenizer, data.target_language, markup)
    systems = [System(path, texts[path]) for path in paths]
    records = compared(systems, pairs, _scorers(config, pairs, judge), judge)
    return Comparison(systems, pairs, records, judge)


def _scorers(config: EvalConfig, pairs: list[Pair], judge: Judge) -> list[str]:
    scorers = list(config.scorers)
    if any(judge.has_placeholders(pair.source) for pair in pairs):
        scorers.append("placeholders")
    if judge.markup.glossary is not None:
        scorers.append("terms")
    return list(dict.fromkeys(scorers))


def _is_text(path: str) -> bool:
    """A model is a folder, or a name on the hub."""
    if not os.path.exists(path) and Path(path).suffix[1:].isalpha() and "/" not in path:
        raise UserError(f"{path}: no such file; give a file of translations, or a model")
    return os.path.exists(path) and not os.path.isdir(path)


def _read(path: str, count: int) -> list[str]:
    lines = [line.strip() for line in read_lines(path)]
    if len(lines) < count or any(lines[count:]):
        raise UserError(
            f"{path}: has {len(lines):,} lines, and there are {count:,} sentences; "
            "give one translation on each line"
        )
    return lines[:count]
