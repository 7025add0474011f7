"""Translates and scores plain text, catalogs and documents. `-` is standard input or output."""

import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO

from nmt.checkpoints.safekeeping import refuse_to_erase
from nmt.config.schema import RunConfig
from nmt.console import counter, log, warn
from nmt.corpus.formats.aligned import read_aligned
from nmt.corpus.formats.finding import suffix
from nmt.corpus.input_files import data_files, input_files
from nmt.corpus.languages import Direction, base_of, distance
from nmt.corpus.pairs import Pair
from nmt.errors import UserError
from nmt.inference.alignments import formatted
from nmt.inference.catalogs import Document, open_document
from nmt.inference.catalogs.xliff_document import XliffDocument
from nmt.inference.documents import ProseDocument
from nmt.inference.opening import OpenedModel
from nmt.inference.output import is_stream, open_output
from nmt.inference.pipeline import Pipeline, Translation
from nmt.interop.description import is_export
from nmt.text import STDIN, read_line_blocks, read_lines
from nmt.tokens.directions import distinct, has_own_tags

_BLOCK_LINES = 4096
_SEPARATOR = " ||| "
# As plain lines, these would come back with their keys and commands translated.
_STRUCTURED = """json jsonl yaml yml toml csv xml tmx resx properties strings mdx rst adoc tex php
    erb vue jsx ass ssa""".split()


def translate_file(model: OpenedModel, source: str, output: str, log_time: bool = False) -> None:
    """Writes a catalog or a document in its format, or `infer.n_best` lines for each line."""
    document = open_document(source)
    if not document and not is_stream(source):
        if suffix(source) in _STRUCTURED:
            raise UserError(
                f"{source}: translating would break this format. Convert it to PO, XLIFF, Markdown "
                "or HTML; if it is plain lines, rename it to .txt"
            )
        sum(1 for _ in read_lines(source))  # a fault in the file shows before any work is done
    _refuse_to_erase(output, model, source)
    if document:
        work = partial(_fill, document, _pipelines(model, document, source))
    else:
        work = partial(_translate, source, _checked_pipeline(model))
    started = time.perf_counter()
    with open_output(output) as file:
        done = work(file)
    if log_time:
        seconds = time.perf_counter() - started
        each = seconds / (done or 1)
        log.info("Translated %d lines in %.2f s: %.4f s for each", done, seconds, each)


def score_file(model: OpenedModel, source: str, target: str, output: str) -> None:
    """Writes the negative log-probability of each line of `target`, given that of `source`."""
    pairs = [Pair(*texts) for texts in read_aligned(source, target)]
    _refuse_to_erase(output, model, source, target)
    pipeline, config = model.pipeline(), model.config.score

    def scored(block: list[Pair], first_line: int) -> list[str]:
        losses = pipeline.token_losses(block, first_line)
        columns = [[f"{row.sum():f}" for row in losses], [pair.target for pair in block]]
        if config.with_token_level:
            columns.append([" ".join(f"{loss:f}" for loss in row[:-1]) for row in losses])
        if config.with_alignments:
            alignments = pipeline.alignments(block, config.with_alignments, first_line)
            columns.append(list(map(formatted, alignments)))
        return [_SEPARATOR.join(fields) for fields in zip(*columns, strict=True)]

    scored([], 1)  # any refusal comes before the output is opened
    with open_output(output) as file:
        for start in range(0, len(pairs), _BLOCK_LINES):
            _write_lines(file, scored(pairs[start : start + _BLOCK_LINES], start + 1))


def _checked_pipeline(model: OpenedModel) -> Pipeline:
    pipeline = model.pipeline()
    pipeline.translate([])  # any refusal comes before the output is opened
    return pipeline


def _translate(source: str, pipeline: Pipeline, file: IO[bytes]) -> int:
    """Writes each block of lines as soon as it is translated. Returns the number of lines."""

    def output_line(found: Translation) -> str:
        infer = pipeline.config.infer
        fields = [f"{found.confidence:.4f}"] if infer.with_confidence else []
        fields += [f"{found.score:f}"] if infer.with_scores else []
        fields.append(found.text)
        if found.alignment is not None:
            fields.append(formatted(found.alignment))
        return _SEPARATOR.join(fields)

    done = 0
    with counter("Translated", "lines") as add:
        for lines in read_line_blocks(source):
            _write_lines(file, map(output_line, chain(*pipeline.translate(lines, done + 1))))
            done += len(lines)
            add(len(lines))
    return done


def _fill(document: Document, pipelines: dict[Direction, Pipeline], file: IO[bytes]) -> int:
    """Returns the number of lines that were translated."""
    counts = []

    def translate(pipeline: Pipeline, lines: Sequence[str]) -> list[Translation]:
        found: list[Translation] = []
        with counter("Translated", "lines", len(lines)) as add:
            for start in range(0, len(lines), _BLOCK_LINES):
                found += pipeline.best(lines[start : start + _BLOCK_LINES], start + 1)
                add(len(found) - start)
        counts.append(len(lines))
        return found

    translators = {direction: partial(translate, own) for direction, own in pipelines.items()}
    file.write(document.translated(translators))
    file.flush()
    if not isinstance(document, ProseDocument):
        log.info("Filled %s entries, and marked them for review", f"{document.filled:,}")
    return sum(counts)


def _pipelines(model: OpenedModel, document: Document, path: str) -> dict[Direction, Pipeline]:
    """Returns a pipeline for each of the document's directions that the model translates."""
    infer = model.config.infer
    keys = {"n_best": infer.n_best > 1, "with_scores": infer.with_scores}
    keys["with_alignments"] = bool(infer.with_alignments)
    keys["with_confidence"] = infer.with_confidence and isinstance(document, ProseDocument)
    if unusable := ", ".join(f"infer.{key}" for key, is_set in keys.items() if is_set):
        raise UserError(f"{path}: takes one plain translation of each text; remove {unusable}")
    languages = distinct([own.target for own in document.directions if own.target])
    pipelines, faults = {}, {}
    for direction in document.directions:
        try:
            directed = _in_direction(model, direction, path)
            pipelines[direction] = replace(_checked_pipeline(directed), quotes_faults=True)
        except UserError as error:
            faults[direction.target or "no language"] = error
            continue
        written = _language(directed, "target")
        if len(languages) > 1 and not written:
            raise UserError(
                f"{path}: has several target languages, and the model does not record its own; "
                "name the one to fill with --target_language"
            )
        if isinstance(document, XliffDocument):
            document.declare_language(written)
        elif isinstance(document, ProseDocument):
            document.language = written
    if not pipelines:
        raise next(iter(faults.values()))
    for language, fault in faults.items():
        warn(f"the entries for {language} are left as they are: {fault}")
    return pipelines


def _in_direction(model: OpenedModel, direction: Direction, path: str) -> OpenedModel:
    """A model of several languages follows the file's, unless the user has asked for one."""
    codec, written, read = model.codec, _language(model, "target"), _language(model, "source")
    declared = None if "source_language" in model.asked else base_of(direction.source or "")
    takes_any = has_own_tags(codec) and not (codec.directions or written or any(codec.prefixes))
    if direction.target and (len(codec.directions) > 1 or takes_any):
        if "target_language" not in model.asked:
            is_free = declared or not model.config.data.source_language
            source = {"source_language": direction.source} if is_free else {}
            return model.with_keywords(source | {"target_language": direction.target})
    if direction.target and written and distance(written, direction.target) is None:
        raise UserError(
            f"{path}: is for {direction.target}, and the model translates into {written}; "
            "use another model, or correct the file's language"
        )
    if declared and len(codec.directions) < 2 and base_of(read or "") not in (None, declared):
        raise UserError(
            f"{path}: is in {direction.source}, and the model translates from {read}; use another "
            f"model or, if the file is wrong, pass --source_language {read}"
        )
    return model


def _language(model: OpenedModel, side: str) -> str | None:
    trained = distinct([getattr(direction, side) for direction in model.codec.directions])
    own = trained[0] if len(trained) == 1 else None
    return getattr(model.config.data, f"{side}_language") or own


def _refuse_to_erase(output: str, model: OpenedModel, *inputs: str) -> None:
    if output == STDIN:
        return
    corpus = data_files(RunConfig.parse(model.settings))
    own = list(model.path.rglob("*")) if is_export(model.path) else []
    refuse_to_erase(output, [*inputs, *input_files(model.request), *corpus, *own])
    if own and Path(os.path.realpath(output)).is_relative_to(model.path.resolve()):
        raise UserError(f"{output}: is inside the export that is being read; write it elsewhere")


def _write_lines(file: IO[bytes], lines: Iterable[str]) -> None:
    """As UTF-8, whatever the locale, and at once."""
    file.write("".join(f"{line}\n" for line in lines).encode())
    file.flush()
