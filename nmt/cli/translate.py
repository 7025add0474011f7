"""The verbs that run a model on text: `infer`, `score`, `eval` and `compare`."""

import json
import os
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from nmt.checkpoints.safekeeping import refuse_to_erase
from nmt.cli.request import asked_languages
from nmt.cli.workers import process_of
from nmt.config.corpora import TextFiles
from nmt.config.resolver import ResolvedConfig
from nmt.config.schema import RunConfig
from nmt.console import log, warn
from nmt.corpus.input_files import input_files
from nmt.corpus.languages import distance
from nmt.corpus.validation_sets import read_eval_set, read_eval_sets
from nmt.errors import UserError
from nmt.evaluation.scoring import EvalSet, evaluate_set, with_mean
from nmt.files import write_file
from nmt.inference.files import score_file, translate_file
from nmt.inference.opening import OpenedModel, open_any
from nmt.interop.description import is_export
from nmt.text import STDIN


def infer(request: ResolvedConfig, flags: Namespace) -> None:
    source, output = flags.features_file or STDIN, flags.predictions_file or STDIN
    translate_file(_model(request, flags), source, output, flags.log_prediction_time)


def serve(request: ResolvedConfig, flags: Namespace) -> None:
    try:
        from nmt.serving import app, service
    except ImportError as error:
        raise UserError(f"serve needs the `serve` extra ({error}); install that") from None
    key = os.environ.get("NMT_API_KEY", "").strip()  # a flag would show in `ps`
    if not key and flags.host not in app.LOCAL_HOSTS:
        raise UserError(f"--host {flags.host}: others could call it; set a key in NMT_API_KEY")
    unused = {"n_best", "with_scores", "with_confidence", "with_alignments"}
    for name in request.config.infer.model_dump(include=unused, exclude_defaults=True):
        warn(f"infer.{name} has no effect on serve, which answers in LibreTranslate's format")
    app.serve(service.Service(_model(request, flags)), flags.host, flags.port, key)


def score(request: ResolvedConfig, flags: Namespace) -> None:
    output = flags.output_file or STDIN
    score_file(_model(request, flags), flags.features_file, flags.predictions_file, output)


def evaluate(request: ResolvedConfig, flags: Namespace) -> None:
    model = _model(request, flags)
    if flags.glossary:
        scorers = (*model.config.eval.scorers, "terms")
        asked = request.overridden({"eval.scorers": [*request.config.eval.scorers, "terms"]}, "")
        model = replace(model, request=asked, config=model.config.updated("eval", scorers=scorers))
    config, results = model.config, {}
    for name, eval_set in _sets(config, flags).items():
        results[name] = evaluate_set(model, eval_set, {})
        print(json.dumps(results[name].record(model.step, name)), flush=True)
        if config.eval.save_eval_predictions:
            results[name].save_predictions(Path(config.model_dir or "."), name, model.step)
    if list(results) != ["eval"]:
        for name, mean in with_mean(config.eval, results).items():
            print(json.dumps(mean.record(model.step, name)))


def compare(request: ResolvedConfig, flags: Namespace) -> None:
    # Imported only now, so that the other verbs start sooner.
    from nmt.evaluation.comparing import compare_systems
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
    sets = _sets(config, flags)
    name = next((name for name in sets if name == config.eval.best_set), next(iter(sets)))
    if len(sets) > 1 and name != config.eval.best_set:
        warn(f"comparing on the {name} set; --set eval.best_set=NAME picks another")
    test, process = sets[name], process_of(flags)
    systems, records, judge = compare_systems(flags.systems, test, config.eval, request, process)
    for record in records:
        print(json.dumps(record), flush=True)
    if output:
        paths = config.data.eval_texts[name].paths if name in config.data.eval_texts else [name]
        files = (flags.features_file, flags.labels_file) if flags.features_file else paths
        output.parent.mkdir(parents=True, exist_ok=True)
        write_file(output, page(systems, test, " and ".join(filter(None, files)), records, judge))
        log.info("Wrote %s", output)


def _model(request: ResolvedConfig, flags: Namespace) -> OpenedModel:
    model = open_any(request, flags.checkpoint_path, process_of(flags), asked_languages(flags))
    threads = flags.intra_op_parallelism_threads or flags.inter_op_parallelism_threads
    if threads and is_export(model.path):
        warn("the flags for threads have no effect on an export; use infer.threads or taskset")
    return model


def _sets(config: RunConfig, flags: Namespace) -> dict[str, EvalSet]:
    """The set that the flags name, or else the config's that are in any `--target_language`."""
    if flags.features_file:
        files = TextFiles(tuple(filter(None, (flags.features_file, flags.labels_file))))
        return {"eval": EvalSet(read_eval_set(files, config.data), config.data)}
    if flags.labels_file:
        raise UserError("--labels_file needs --features_file")
    sets, language = {}, flags.target_language
    for name, pairs in read_eval_sets(config).items():
        data = config.data.for_eval_set(name)
        if not language or distance(language, data.target_language or language) is not None:
            sets[name] = EvalSet(pairs, data)
    if not sets:
        raise UserError("nothing to evaluate on; pass --features_file and --labels_file")
    return sets
