"""Translates and scores plain text, PO and XLIFF files. `-` is standard input or output."""

import os
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from nmt.checkpoints.safekeeping import refuse_to_erase
from nmt.config.schema import RunConfig
from nmt.console import counter, log, warn
from nmt.corpus.formats.aligned import read_aligned
from nmt.corpus.input_files import data_files, input_files
from nmt.corpus.languages import distance
from nmt.corpus.pairs import Pair
from nmt.corpus.placeholder_syntax import is_intact
from nmt.errors import UserError
from nmt.files import write_file
from nmt.inference.alignments import formatted
from nmt.inference.catalogs import Document, open_document
from nmt.inference.opening import OpenedModel
from nmt.inference.pipeline import Pipeline, Translation
from nmt.interop.description import is_export
from nmt.text import STDIN, read_line_blocks, read_lines, unreadable

_BLOCK_LINES = 4096
_SEPARATOR = " ||| "
_EXPORT_FILES = "*.json", "*.vocab", "*model", "*.pb", "variables/*", "assets.extra/*"


def translate_file(model: OpenedModel, source: str, output: str, log_time: bool = False) -> None:
    """Fills a catalog, or writes `infer.n_best` lines for each line of plain text."""
    document = open_document(source)
    if document:
        model = _for_catalog(model, document.language, source)
    elif not _is_stream(source):
        sum(1 for _ in read_lines(source))  # a fault in the file shows before any work is done
    _refuse_to_erase(output, model, source)
    pipeline = model.pipeline()
    pipeline.translate([])  # any refusal comes before the output is opened
    started = time.perf_counter()
    done = _fill(document, pipeline, output) if document else _translate(source, pipeline, output)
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
    with _opened(output) as file:
        for start in range(0, len(pairs), _BLOCK_LINES):
            _write_lines(file, scored(pairs[start : start + _BLOCK_LINES], start + 1))


def _translate(source: str, pipeline: Pipeline, output: str) -> int:
    """Writes each block of lines as soon as it is translated. Returns the number of lines."""

    def output_line(found: Translation) -> str:
        fields = [f"{found.score:f}"] if pipeline.config.infer.with_scores else []
        fields.append(found.text)
        if found.alignment is not None:
            fields.append(formatted(found.alignment))
        return _SEPARATOR.join(fields)

    done = 0
    with _opened(output) as file, counter("Translated", "lines") as add:
        for lines in read_line_blocks(source):
            _write_lines(file, map(output_line, chain(*pipeline.translate(lines, done + 1))))
            done += len(lines)
            add(len(lines))
    return done


def _fill(document: Document, pipeline: Pipeline, output: str) -> int:
    """Returns the number of lines that were translated."""
    protects, pairs = pipeline.codec.markup.patterns is not None, list[tuple[str, str]]()

    def translate(lines: Sequence[str]) -> list[str]:
        texts: list[str] = []
        with counter("Translated", "lines", len(lines)) as add:
            for start in range(0, len(lines), _BLOCK_LINES):
                texts += pipeline.best_texts(lines[start : start + _BLOCK_LINES], start + 1)
                add(len(texts) - start)
        pairs.extend(zip(lines, texts, strict=True))
        return texts

    _write_whole(output, document.translated(translate, protects))
    if broken := [line for line, text in pairs if not protects and not is_intact(line, text)]:
        warn(
            f"{len(broken):,} translations have broken placeholders, such as that of "
            f"{broken[0][:60]!r}; a model tuned with data.placeholders: true keeps them"
        )
    log.info("Filled %s entries, and marked them for review", f"{document.filled:,}")
    return len(pairs)


def _for_catalog(model: OpenedModel, language: str | None, path: str) -> OpenedModel:
    """A model of several languages writes the file's, unless the user has asked for one."""
    infer, written = model.config.infer, model.config.data.target_language
    if infer.n_best > 1 or infer.with_scores or infer.with_alignments:
        raise UserError(
            "infer: a PO or XLIFF file takes one plain translation of each text; "
            "remove n_best, with_scores and with_alignments"
        )
    if language and len(model.codec.directions) > 1 and "target_language" not in model.asked:
        return model.with_keywords({"target_language": language})
    if language and written and distance(written, language) is None:
        raise UserError(
            f"{path}: is for {language}, and the model translates into {written}; "
            "use another model, or correct the file's language"
        )
    return model


def _refuse_to_erase(output: str, model: OpenedModel, *inputs: str) -> None:
    if output != STDIN:
        corpus = data_files(RunConfig.parse(model.settings))
        patterns = _EXPORT_FILES if is_export(model.path) else ()
        own = [path for pattern in patterns for path in model.path.glob(pattern)]
        refuse_to_erase(output, [*inputs, *input_files(model.request), *corpus, *own])


def _is_stream(path: str) -> bool:
    return path == STDIN or os.path.exists(path) and not os.path.isfile(path)


def _opened(path: str) -> AbstractContextManager[BinaryIO]:
    try:
        return nullcontext(sys.stdout.buffer) if path == STDIN else open(path, "wb")
    except OSError as error:
        raise unreadable(path, error) from None


def _write_lines(file: BinaryIO, lines: Iterable[str]) -> None:
    """As UTF-8, whatever the locale, and at once."""
    file.write("".join(f"{line}\n" for line in lines).encode())
    file.flush()


def _write_whole(path: str, content: bytes) -> None:
    """A file that is there stays until the new one is complete."""
    try:
        if _is_stream(path):
            with _opened(path) as file:
                file.write(content)
        else:
            write_file(Path(path).resolve(), content)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise unreadable(path, error) from None
