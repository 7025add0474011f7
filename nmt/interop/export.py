"""Exports a model, and keeps the export only if it translates as the model does."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nmt.checkpoints.checkpoint import Checkpoint, write_model
from nmt.checkpoints.stored_model import StoredModel
from nmt.config.model import Architecture
from nmt.config.schema import RunConfig
from nmt.console import log, warn
from nmt.errors import RunError, UserError
from nmt.files import new_folder
from nmt.interop import hub, to_huggingface
from nmt.interop.description import write_description
from nmt.tokens.codec import Codec

if TYPE_CHECKING:
    from nmt.model.transformer import Transformer

_CHECKED_SENTENCES, _CHECKED_TOKENS = 8, 40
_FALLBACK_SENTENCES = ["A man is riding a bicycle.", "1, 2, 3", "What time is it?"]
# How much less likely than the model's own, per token, another translation may be. Rounding
# decides a near tie either way, and a wrong export loses several units.
_TOLERANCE, _QUANTIZED_TOLERANCE = 0.1, 1.0


def refuse_if_impossible(format: str, architecture: Architecture, codec: Codec) -> None:
    if format == "huggingface" and not codec.hub_files:
        raise UserError(
            "the huggingface format is for models that came from there with their vocabulary "
            "(Marian, M2M100, NLLB, T5); export this one as ctranslate2 or saved_model"
        )
    is_undecided = codec.directions and not any(
        known[2:] == (codec.source_prefix, codec.target_prefix) for known in codec.directions
    )
    if format == "saved_model" and is_undecided and codec.directions[1:]:
        raise UserError(
            "a saved_model has one direction built in; choose it with --target_language, or "
            "export as ctranslate2"
        )
    if format.startswith("ctranslate2"):
        if not find_spec("ctranslate2"):
            raise UserError(f"the {format} format needs CTranslate2: pip install ctranslate2")
        if list(map(int, re.findall(r"\d+", version("ctranslate2")))) < [4, 6, 3]:
            raise UserError(
                f"the {format} format needs CTranslate2 4.6.3 or later: pip install -U ctranslate2"
            )
        if architecture.maximum_relative_position and architecture.has_sinusoids:
            raise UserError(
                "CTranslate2 takes relative positions only without sinusoids; export as saved_model"
            )


def export(
    stored: StoredModel,
    model: "Transformer",
    format: str,
    path: Path,
    config: RunConfig,
    sentences: Sequence[str],
) -> None:
    """`model` computes with the weights of `stored`. The check uses the first `sentences`."""
    from nmt.interop import to_ctranslate2, to_saved_model

    codec, (kind, _, quantization) = stored.codec, format.partition("_")
    lines = [line for line in sentences if line][:_CHECKED_SENTENCES] or _FALLBACK_SENTENCES
    marked = [codec.markup.source(line) for line in lines]
    sources = [ids[: config.source_limit] for ids in codec.source.encode(marked) if ids]
    with _whole_or_discarded(path) as folder:
        if format == "saved_model":
            if config.params.sampling_topk != 1:
                warn("params.sampling_topk has no effect on a saved_model, which searches a beam")
                config = config.updated("params", sampling_topk=1, num_hypotheses=None)
            to_saved_model.write(model, codec, folder, config)
            write_description(folder, stored.step, codec, config)
            found = to_saved_model.translate(folder, codec, sources)
            report = _compare(model, codec, config, sources, found, _TOLERANCE)
        elif kind == "ctranslate2":
            to_ctranslate2.write(stored, folder, config, quantization or None)
            write_description(folder, stored.step, codec, config)
            brief = {"minimum_decoding_length": 0, "maximum_decoding_length": _CHECKED_TOKENS}
            greedy = config.updated("params", beam_width=1, num_hypotheses=None, **brief)
            for known in () if codec.source_prefix else codec.directions[1:2]:  # any will do
                codec = replace(codec, source_prefix=known[2], target_prefix=known[3])
            found = to_ctranslate2.translate(folder, codec, greedy, sources)
            tolerance = _QUANTIZED_TOLERANCE if quantization or model.quantized else _TOLERANCE
            report = _compare(model, codec, greedy, sources, found, tolerance)
        elif format == "huggingface":
            to_huggingface.write(stored, folder, config)
            report = _compare_stored(stored, hub.read(folder), lines)
        else:
            write_model(folder, stored, config)
            report = _compare_stored(stored, Checkpoint(folder), lines)
    log.info("Exported %s to %s; %s", format, path, report)


@contextmanager
def _whole_or_discarded(path: Path) -> Iterator[Path]:
    """A `RunError`, after which training goes on: its next checkpoint may still fit."""
    try:
        with new_folder(path) as folder:
            yield folder
    except OSError as error:
        raise RunError(
            f"the export was discarded: cannot write {path}: {error.strerror or error}; "
            "make room or allow writing"
        ) from None


def _compare(
    model: "Transformer",
    codec: Codec,
    config: RunConfig,
    sources: list[list[int]],
    found: list[list[int]],
    tolerance: float,
) -> str:
    from nmt.batching.batch import Example, RowShape, make_batch
    from nmt.decoding.decoder import Decoder
    from nmt.decoding.search import Search

    framed = [codec.frame_source(ids) for ids in sources]
    search = Search(Decoder(model), codec.target, config.params, codec.target_prefix)
    wanted = max(
        config.params.candidate_count(config.infer.n_best), config.params.num_hypotheses or 0
    )
    own = [
        best[0].ids for best in search.beam_search(framed, min(wanted, config.params.beam_width))
    ]

    def likelihood(source: list[int], ids: list[int]) -> float:
        example = Example(source, codec.frame_target(ids))
        batch = make_batch([[example]], RowShape(len(source), len(example.target) - 1))
        log_probs = model.log_probs(batch).numpy()[0, len(codec.target_prefix) :]
        return float(log_probs[: config.params.maximum_decoding_length].mean())

    losses = [
        0 if theirs == ours else likelihood(source, ours) - likelihood(source, theirs)
        for source, ours, theirs in zip(framed, own, found, strict=True)
    ]
    same = sum(theirs == ours for ours, theirs in zip(own, found, strict=True))
    report = f"{same} of {len(own)} translations equal the checkpoint's"
    if np.mean(losses) > tolerance or (tolerance == _TOLERANCE and 2 * same < len(own)):
        raise RunError(
            f"the export was discarded: only {report}; try another format or quantization"
        )
    return report


def _compare_stored(stored: StoredModel, again: StoredModel, lines: list[str]) -> str:
    """Equal weights and equal tokens make equal translations."""
    faults = [
        name
        for name, shape in stored.layout.shapes.items()
        if again.layout.shapes.get(name) != shape
        or not np.array_equal(stored.weight(name, shape), again.weight(name, shape))
    ]
    if stored.codec.source.encode(lines) != again.codec.source.encode(lines):
        faults.append("the tokenizer")
    if faults:
        raise RunError(
            f"the export was discarded: {faults[0]} reads back changed; try another format"
        )
    return f"its weights, and the tokens of {len(lines)} sentences, read back unchanged"
