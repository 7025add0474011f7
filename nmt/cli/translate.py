"""`infer`, `score` and `eval`."""

import json
import os
from argparse import Namespace
from pathlib import Path

import numpy as np

from nmt.cli.fill import fill, open_plain
from nmt.cli.inputs import LINES_AT_ONCE, languages_of, open_directed, refuse_to_erase_any, sets_of
from nmt.cli.outputs import line_writer, translated_lines
from nmt.cli.workers import process_of
from nmt.config.resolver import ResolvedConfig
from nmt.config.schema import InferConfig
from nmt.corpus.formats.aligned import read_aligned
from nmt.corpus.pairs import Pair
from nmt.evaluation import scoring
from nmt.evaluation.scorers import Judge
from nmt.inference.alignments import formatted
from nmt.inference.catalogs import open_document
from nmt.inference.opening import in_direction, load_translator, open_for_use
from nmt.interop.description import is_export
from nmt.text import STDIN, read_line_blocks, read_lines
from nmt.tokens.markup.settings import markup_of


def infer(request: ResolvedConfig, flags: Namespace) -> None:
    source = flags.features_file or STDIN
    if document := open_document(source):
        return fill(document, request, flags)
    if os.path.isfile(source) or not os.path.exists(source) and source != STDIN:
        sum(1 for _ in read_lines(source))  # a fault in the file shows before any work is done
    if flags.checkpoint_path and is_export(Path(flags.checkpoint_path)):
        served = open_plain(request, flags)
        with line_writer(flags.predictions_file) as write, translated_lines(flags) as add:
            for lines in read_line_blocks(source):
                write(served.translate(lines))
                add(len(lines))
        return
    model, config = open_directed(request, flags)
    refuse_to_erase_any(flags.predictions_file, request, model.settings, source)
    translator, batcher = load_translator(model, config, config.infer, process_of(flags))
    with line_writer(flags.predictions_file) as write, translated_lines(flags) as add:
        done, n_best, aligned = 0, config.infer.n_best, bool(config.infer.with_alignments)
        for lines in read_line_blocks(source):
            for best in translator._translate(lines, batcher, n_best, done + 1, aligned):
                write([_line(config.infer, *found) for found in best])
            done += len(lines)
            add(len(lines))


def _line(config: InferConfig, score: float, text: str, alignment: np.ndarray | None) -> str:
    parts = [f"{score:f}", text] if config.with_scores else [text]
    if config.with_alignments and alignment is not None:
        parts.append(formatted(alignment, config.with_alignments))
    return " ||| ".join(parts)


def score(request: ResolvedConfig, flags: Namespace) -> None:
    files = flags.features_file, flags.predictions_file
    pairs = [Pair(*texts) for texts in read_aligned(*files)]
    model, config = open_directed(request, flags)
    refuse_to_erase_any(flags.output_file, request, model.settings, *files)
    translator, batcher = load_translator(model, config, config.score, process_of(flags))
    with line_writer(flags.output_file) as write:
        for start in range(0, len(pairs), LINES_AT_ONCE):
            block = pairs[start : start + LINES_AT_ONCE]
            kind = config.score.with_alignments
            alignments = iter(translator._pairs_aligned(block, batcher, start + 1) if kind else ())
            for pair, losses in zip(
                block, translator.token_losses(block, batcher, start + 1), strict=True
            ):
                parts = [f"{losses.sum():f}", pair.target]
                if config.score.with_token_level:
                    parts.append(" ".join(f"{loss:f}" for loss in losses[:-1]))
                if kind:
                    parts.append(formatted(next(alignments), kind))
                write([" ||| ".join(parts)])


def evaluate(request: ResolvedConfig, flags: Namespace) -> None:
    model, config = open_for_use(request, flags.checkpoint_path)
    sets = sets_of(config, flags)
    translator, batcher = load_translator(model, config, config.eval, process_of(flags))
    markup = markup_of(config.data, model.codec)
    if getattr(flags, "glossary", None):
        config = config.updated("eval", scorers=(*config.eval.scorers, "terms"))
        translator.config = config
    results = {}
    for name, pairs in sets.items():
        data = config.data if flags.features_file else config.data.for_eval_set(name)
        codec = in_direction(model.codec, data, model.step, languages_of(flags))
        own = translator._with_codec(codec)
        judge = Judge(config.eval.bleu_tokenize, data.target_language, markup)
        results[name] = result = scoring.evaluate(own, pairs, batcher, judge=judge)
        print(json.dumps(result.record(model.step, name)), flush=True)
        if config.eval.save_eval_predictions:
            result.save_predictions(Path(config.model_dir or "."), name, model.step)
    for name, result in (
        scoring.with_mean(config.eval, results).items() if results.keys() - {"eval"} else ()
    ):
        print(json.dumps(result.record(model.step, name)), flush=True)
