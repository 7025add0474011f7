"""The verb `compare`."""

import json
import os
from argparse import Namespace
from pathlib import Path

from nmt.checkpoints.safekeeping import refuse_to_erase
from nmt.cli.inputs import sets_of
from nmt.config.resolver import ResolvedConfig
from nmt.config.schema import RunConfig
from nmt.console import log, warn
from nmt.corpus.input_files import input_files
from nmt.corpus.pairs import Pair
from nmt.errors import UserError
from nmt.evaluation.comparing import System, compared
from nmt.evaluation.page import page
from nmt.evaluation.scorers import Judge
from nmt.files import write_file
from nmt.inference.loaded_model import Model
from nmt.planning.job import stored_under
from nmt.text import read_lines
from nmt.tokens.directions import has_own_tags
from nmt.tokens.markup.markup import Markup
from nmt.tokens.markup.settings import markup_of


def compare(request: ResolvedConfig, flags: Namespace) -> None:
    if len(flags.systems) < 2:
        raise UserError("compare needs two systems or more, each a model or a file of translations")
    config, output = stored_under(request).config, flags.output and Path(flags.output)
    if output:
        if output.suffix.lower() not in (".html", ".htm") or output.is_dir():
            raise UserError(f"--output: {output} must be a file whose name ends in .html")
        given = [*flags.systems, flags.features_file, flags.labels_file, *input_files(request)]
        refuse_to_erase(output, filter(None, given))
    name, pairs = _test_set(config, flags)
    data = config.data if flags.features_file else config.data.for_eval_set(name)
    markup = markup_of(data)
    found = {path: _read(path, pairs) for path in flags.systems if _is_text(path)}
    beams = {}
    for path in (path for path in flags.systems if path not in found):
        model = Model(path, request)
        languages = data.model_dump(include={"source_language", "target_language"})
        is_known = model._engine.codec.directions or has_own_tags(model._engine.codec)
        found[path] = model.translate((p.source for p in pairs), **languages if is_known else {})
        own = model._engine.codec.markup
        markup = Markup(markup.patterns or own.patterns, markup.glossary or own.glossary)
        beams[path] = model.config.params.beam_width
        del model  # one at a time is in memory
    if len(set(beams.values())) > 1:
        warn(
            f"the beams differ ({', '.join(f'{n} for {path}' for path, n in beams.items())}), "
            "which is part of any gain; --set params.beam_width=1 searches alike with all"
        )
    tokenizer = (
        config.eval.bleu_tokenize if "bleu_tokenize" in config.eval.model_fields_set else "auto"
    )
    judge = Judge(tokenizer, data.target_language, markup)
    scorers = list(config.eval.scorers)
    scorers += ["placeholders"] * any(judge.has_placeholders(pair.source) for pair in pairs)
    scorers += ["terms"] * (markup.glossary is not None)
    systems = [System(path, found[path]) for path in flags.systems]
    records = compared(systems, pairs, list(dict.fromkeys(scorers)), judge)
    for record in records:
        print(json.dumps(record), flush=True)
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        write_file(output, page(systems, pairs, records, judge))
        log.info("Wrote %s", output)


def _test_set(config: RunConfig, flags: Namespace) -> tuple[str, list[Pair]]:
    sets = sets_of(config, flags)
    name = config.eval.best_set if config.eval.best_set in sets else next(iter(sets))
    if len(sets) > 1:
        warn(f"comparing on the {name} set; --set eval.best_set=NAME picks another")
    return name, sets[name]


def _is_text(path: str) -> bool:
    """A model is a folder, or a name on the hub."""
    if not os.path.exists(path) and Path(path).suffix[1:].isalpha() and "/" not in path:
        raise UserError(f"{path}: no such file; give a file of translations, or a model")
    return os.path.exists(path) and not os.path.isdir(path)


def _read(path: str, pairs: list[Pair]) -> list[str]:
    lines = [line.strip() for line in read_lines(path)]
    if len(lines) < len(pairs) or any(lines[len(pairs) :]):
        raise UserError(
            f"{path}: has {len(lines):,} lines, and there are {len(pairs):,} sentences; "
            "give one translation on each line"
        )
    return lines[: len(pairs)]
