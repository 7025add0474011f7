"""Exports a model, and keeps the export only if it translates as the model does."""

from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nmt.checkpoints.checkpoint import Checkpoint, write_model
from nmt.checkpoints.stored_model import StoredModel
from nmt.config.schema import RunConfig
from nmt.console import counted, log, warn
from nmt.corpus.validation_sets import read_eval_sets
from nmt.errors import RunError, UserError
from nmt.files import new_folder
from nmt.inference.opening import export_engine, in_direction
from nmt.inference.pipeline import Pipeline
from nmt.inference.searching import Searcher
from nmt.interop import hub, to_ctranslate2, to_huggingface
from nmt.interop.description import kept_settings, write_description
from nmt.interop.export import refuse_if_impossible
from nmt.runtime.backend import Device
from nmt.runtime.process import Process
from nmt.tokens.lexicons import without_copies

if TYPE_CHECKING:
    from nmt.model.transformer import Transformer

_CHECKED_SENTENCES, _CHECKED_TOKENS = 8, 40
_STOCK_SENTENCES = ["A man is riding a bicycle.", "1, 2, 3", "What time is it?"]
# How much less likely than the model's own, per token, another translation may be. Rounding
# decides a near tie either way, and a wrong export loses several units.
_TOLERANCE, _QUANTIZED_TOLERANCE = 0.1, 1.0


def export_stored(
    stored: StoredModel,
    config: RunConfig,
    format: str,
    path: Path,
    process: Process,
    asked: Collection[str],
) -> None:
    """Loads a model, and exports it in the config's direction. `asked` is as in `OpenedModel`."""
    if asked or config.data.target_language:
        recorded = {"data": kept_settings(config)["data"] | stored.settings["data"]}
        stored.codec = in_direction(stored.codec, config.data, stored.step, asked, recorded)
    refuse_if_impossible(format, stored.architecture, stored.codec)
    try:
        sentences = [pair.source for pairs in read_eval_sets(config).values() for pair in pairs]
    except UserError as error:  # a checkpoint may be far from its corpus by now
        warn(f"checking the export on stock sentences: {error}")
        sentences = []
    process.start(config.data.cache_dir)
    from nmt.model.transformer import Transformer

    export(stored, Transformer(stored.layout, stored.weight), format, path, config, sentences)


def export(
    stored: StoredModel,
    model: "Transformer",
    format: str,
    path: Path,
    config: RunConfig,
    sentences: Sequence[str],
) -> None:
    """`model` computes with the weights of `stored`. The check uses the first `sentences`.

    Each failure is a `RunError`, after which training goes on: its next checkpoint may still fit.
    """
    lines = [line for line in sentences if line.strip()][:_CHECKED_SENTENCES]
    lines = lines or list(_STOCK_SENTENCES)
    stored = _to_share(stored, config)
    try:
        with new_folder(path) as folder:
            if format == "saved_model":
                exported = _saved_model(stored, model, folder, config)
                report = _compare_translations(model, exported, lines, is_quantized=False)
            elif format.startswith("ctranslate2"):
                quantization = format.partition("_")[2] or None
                exported = _ctranslate2(stored, folder, config, quantization)
                is_quantized = bool(quantization or model.quantized)
                report = _compare_translations(model, exported, lines, is_quantized)
            elif format == "huggingface":
                to_huggingface.write(stored, folder, config)
                report = _compare_weights(stored, hub.read(folder), lines)
            else:
                settings = RunConfig.parse(kept_settings(config))  # the rest names files
                write_model(folder, stored, settings)
                report = _compare_weights(stored, Checkpoint(folder), lines)
    except OSError as error:
        raise RunError(
            f"the export was discarded: cannot write {path}: {error.strerror or error}; "
            "make room or allow writing"
        ) from None
    log.info("Exported %s to %s; %s", format, path, report)
    if words := sum(len(dict(lexicon.terms)) for lexicon in stored.codec.lexicons.values()):
        log.info(
            "The export holds a lexicon, with %s of the corpus in plain text; "
            "params.lexicon_weight=0 leaves it out",
            counted(words, "word"),
        )


def _to_share(stored: StoredModel, config: RunConfig) -> StoredModel:
    """Without its Hugging Face account's name, and with a lexicon only if it is to be used."""
    shared = copy(stored)
    lexicons = stored.codec.lexicons if config.params.lexicon_weight else {}
    lexicons = {direction: without_copies(own.terms) for direction, own in lexicons.items()}
    shared.codec, shared.hub_name = replace(stored.codec, lexicons=lexicons), None
    return shared


def _saved_model(
    stored: StoredModel, model: "Transformer", folder: Path, config: RunConfig
) -> Pipeline:
    from nmt.interop import to_saved_model

    if config.params.sampling_topk != 1:
        warn("params.sampling_topk has no effect on a saved_model, which searches a beam")
        config = config.updated("params", sampling_topk=1, num_hypotheses=None)
    codec = stored.codec
    to_saved_model.write(model, codec, folder, config)
    write_description(folder, stored.step, codec, config)
    config = config.updated("infer", n_best=min(config.infer.n_best, config.params.beam_width))
    return Pipeline(export_engine(folder, codec, kept_settings(config)), codec, config)


def _ctranslate2(
    stored: StoredModel, folder: Path, config: RunConfig, quantization: str | None
) -> Pipeline:
    codec = stored.codec
    to_ctranslate2.write(stored, folder, config, quantization)
    if len(codec.directions) > 1 and not codec.source_prefix:
        codec = codec.with_prefix_ids(*codec.directions[1].prefixes)  # any direction will do
    # Its beam ends by another rule than ours, so only greedy translations must be equal.
    greedy = {"beam_width": 1, "num_hypotheses": None, "sampling_topk": 1}
    brief = {"minimum_decoding_length": 0, "maximum_decoding_length": _CHECKED_TOKENS}
    config = config.updated("infer", n_best=1).updated("params", **greedy, **brief)
    return Pipeline(export_engine(folder, codec, {}), codec, config)


def _compare_translations(
    model: "Transformer", exported: Pipeline, lines: list[str], is_quantized: bool
) -> str:
    """The model must find each translation of the export's almost as likely as its own."""
    from nmt.inference.engines.checkpoint import CheckpointEngine

    # A CPU's search runs on any device, and needs no compiling for these few sentences.
    engine = CheckpointEngine(model, "float32", 2**62, Device("CPU", 0).backend)
    codec, config = exported.codec, exported.config
    sentences = [sentence for line in exported.lines(lines) for sentence in line]
    sentences = sentences[:_CHECKED_SENTENCES] or [*exported.lines(_STOCK_SENTENCES)[0]]
    ours, theirs = (
        [best.ids for best, *_ in Searcher(own, codec, config).hypotheses(sentences)]
        for own in (engine, exported.engine)
    )

    def mean_loss(source: list[int], target: list[int]) -> float:
        (losses,) = engine.token_losses([(source, target)], codec, config.score)
        return float(losses[: config.params.maximum_decoding_length].mean())

    gaps = [
        mean_loss(sentence.ids, other) - mean_loss(sentence.ids, own)
        for sentence, own, other in zip(sentences, ours, theirs, strict=True)
        if own != other
    ]
    report = f"{len(ours) - len(gaps)} of {len(ours)} translations equal the checkpoint's"
    tolerance = _QUANTIZED_TOLERANCE if is_quantized else _TOLERANCE
    mostly_differs = not is_quantized and len(gaps) > len(ours) / 2
    if mostly_differs or sum(gaps) / len(ours) > tolerance:
        raise RunError(
            f"the export was discarded: only {report}; try another format or quantization"
        )
    return report


def _compare_weights(stored: StoredModel, again: StoredModel, lines: list[str]) -> str:
    """Equal weights and equal tokens make equal translations."""
    faults = [
        name
        for name, shape in stored.layout.shapes.items()
        if again.layout.shapes.get(name) != shape
        or not np.array_equal(stored.weight(name, shape), again.weight(name, shape))
    ]
    codecs = stored.codec, again.codec
    ours, theirs = ((c.source.tokens(), c.target.tokens(), c.source.encode(lines)) for c in codecs)
    if ours != theirs:
        faults.append("the tokenizer")
    if faults:
        raise RunError(
            f"the export was discarded: {faults[0]} reads back changed; try another format"
        )
    return f"its weights, and the tokens of {len(lines)} sentences, read back unchanged"
