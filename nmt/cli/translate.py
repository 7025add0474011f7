"""The verbs that run a model on text: `infer`, `score`, `eval` and `compare`."""

import json
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from nmt.checkpoints.safekeeping import refuse_to_erase
from nmt.cli.request import asked_languages
from nmt.cli.workers import process_of
from nmt.config.corpora import TextFiles
from nmt.config.resolver import ResolvedConfig
from nmt.config.schema import RunConfig
from nmt.console import log
from nmt.corpus.input_files import input_files
from nmt.errors import UserError
from nmt.evaluation.scoring import EvalSet, chosen_sets, eval_records
from nmt.files import write_file
from nmt.inference.files import score_file, translate_file
from nmt.inference.opening import OpenedModel, open_any
from nmt.text import STDIN


def infer(request: ResolvedConfig, flags: Namespace) -> None:
    source, output = flags.features_file or STDIN, flags.predictions_file or STDIN
    translate_file(_model(request, flags), source, output, flags.log_prediction_time)


def score(request: ResolvedConfig, flags: Namespace) -> None:
    output = flags.output_file or STDIN
    score_file(_model(request, flags), flags.features_file, flags.predictions_file, output)


def evaluate(request: ResolvedConfig, flags: Namespace) -> None:
    model = _model(request, flags)
    if flags.glossary:
        scorers = (*model.config.eval.scorers, "terms")
        model = replace(model, config=model.config.updated("eval", scorers=scorers))
    for record in eval_records(model, _sets(model.config, flags)):
        print(json.dumps(record), flush=True)


def compare(request: ResolvedConfig, flags: Namespace) -> None:
    # Imported only now, so that the other verbs start sooner.
    from nmt.evaluation.comparing import best_set, compare_systems
    from nmt.evaluation.page import page
    from nmt.planning.job import stored_under

    if len(flags.systems) < 2:
        raise UserError("compare needs two systems or more, each a model or a file of translations")
    config, output = stored_under(request).config, flags.output and Path(flags.output)
    if output:
        if output.suffix.lower() not in (".html", ".htm") or output.is_dir():
            raise UserError(f"--output: {output} must be a file whose name ends in .html")
        inputs = [*flags.systems, flags.features_file, flags.labels_file, *input_files(request)]
        refuse_to_erase(output, filter(None, inputs))
    test, process = best_set(_sets(config, flags), config.eval), process_of(flags)
    systems, records, judge = compare_systems(flags.systems, test, config.eval, request, process)
    for record in records:
        print(json.dumps(record), flush=True)
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        write_file(output, page(systems, test.pairs, records, judge))
        log.info("Wrote %s", output)


def _model(request: ResolvedConfig, flags: Namespace) -> OpenedModel:
    return open_any(request, flags.checkpoint_path, process_of(flags), asked_languages(flags))


def _sets(config: RunConfig, flags: Namespace) -> dict[str, EvalSet]:
    if flags.labels_file and not flags.features_file:
        raise UserError("--labels_file needs --features_file")
    files = TextFiles(tuple(filter(None, (flags.features_file, flags.labels_file))))
    return chosen_sets(config, files, flags.target_language)
