"""Translates and scores whole files: plain text, PO and XLIFF. The path `-` is standard input or
output."""

import os
from collections.abc import Sequence

from nmt.checkpoints.safekeeping import refuse_to_erase
from nmt.config.schema import InferConfig, RunConfig
from nmt.console import log, warn
from nmt.corpus.formats.aligned import read_aligned
from nmt.corpus.input_files import data_files, input_files
from nmt.corpus.languages import distance
from nmt.corpus.pairs import Pair
from nmt.corpus.placeholder_syntax import is_intact
from nmt.errors import UserError
from nmt.inference.alignments import formatted
from nmt.inference.catalogs import Document, open_document
from nmt.inference.lines import Translation
from nmt.inference.opening import OpenedModel
from nmt.inference.outputs import line_counter, line_writer, write_whole
from nmt.text import STDIN, read_line_blocks, read_lines

_BLOCK_LINES = 4096
_SEPARATOR = " ||| "


def translate_file(model: OpenedModel, source: str, output: str, log_time: bool = False) -> None:
    """Fills a catalog, or writes `infer.n_best` lines for each line of plain text."""
    document = open_document(source)
    is_stream = source == STDIN or os.path.exists(source) and not os.path.isfile(source)
    if not document and not is_stream:
        sum(1 for _ in read_lines(source))  # a fault in the file shows before any work is done
    _refuse_to_erase(output, model, source)
    if document:
        write_whole(output, _filled(document, source, model, log_time))
        log.info("Filled %s entries, and marked them for review", f"{document.filled:,}")
        return
    pipeline, done = model.pipeline(), 0
    pipeline.check_translating()
    with line_writer(output) as write, line_counter(log_time) as add:
        for lines in read_line_blocks(source):
            for translations in pipeline.translate(lines, done + 1):
                write([_output_line(found, model.config.infer) for found in translations])
            done += len(lines)
            add(len(lines))


def score_file(model: OpenedModel, source: str, target: str, output: str) -> None:
    """Writes the negative log-probability of each line of `target`, given that of `source`."""
    pairs = [Pair(*texts) for texts in read_aligned(source, target)]
    _refuse_to_erase(output, model, source, target)
    pipeline, config = model.pipeline(), model.config.score
    pipeline.check_scoring()
    with line_writer(output) as write:
        for start in range(0, len(pairs), _BLOCK_LINES):
            block = pairs[start : start + _BLOCK_LINES]
            losses = pipeline.token_losses(block, start + 1)
            columns = [[f"{row.sum():f}" for row in losses], [pair.target for pair in block]]
            if config.with_token_level:
                columns.append([" ".join(f"{loss:f}" for loss in row[:-1]) for row in losses])
            if config.with_alignments:
                alignments = pipeline.alignments(block, config.with_alignments, start + 1)
                columns.append(list(map(formatted, alignments)))
            write([_SEPARATOR.join(fields) for fields in zip(*columns, strict=True)])


def _output_line(translation: Translation, config: InferConfig) -> str:
    fields = [f"{translation.score:f}"] if config.with_scores else []
    fields.append(translation.text)
    if translation.alignment is not None:
        fields.append(formatted(translation.alignment))
    return _SEPARATOR.join(fields)


def _filled(document: Document, path: str, model: OpenedModel, log_time: bool) -> bytes:
    infer = model.config.infer
    if infer.n_best > 1 or infer.with_scores or infer.with_alignments:
        raise UserError(
            "infer: a PO or XLIFF file takes one plain translation of each text; "
            "remove n_best, with_scores and with_alignments"
        )
    pipeline = _into_language(model, document.language, path).pipeline()
    protects, broken = pipeline.codec.markup.patterns is not None, list[str]()

    def translate(lines: Sequence[str]) -> list[str]:
        texts: list[str] = []
        with line_counter(log_time, len(lines)) as add:
            for start in range(0, len(lines), _BLOCK_LINES):
                block = lines[start : start + _BLOCK_LINES]
                texts += pipeline.best_texts(block, start + 1)
                add(len(block))
        pairs = zip(lines, texts, strict=True)
        broken.extend(line for line, text in pairs if not protects and not is_intact(line, text))
        return texts

    content = document.translated(translate, protects)
    if broken:
        warn(
            f"{len(broken):,} translations have broken placeholders, such as that of "
            f"{broken[0][:60]!r}; a model tuned with data.placeholders: true keeps them"
        )
    return content


def _into_language(model: OpenedModel, language: str | None, path: str) -> OpenedModel:
    """A model of several languages writes the file's, unless the user has asked for one."""
    if not language:
        return model
    if len(model.codec.directions) > 1 and "target_language" not in model.asked:
        return model.with_keywords({"target_language": language})
    written = model.config.data.target_language
    if written and distance(written, language) is None:
        raise UserError(
            f"{path}: is for {language}, and the model translates into {written}; "
            "use another model, or correct the file's language"
        )
    return model


def _refuse_to_erase(output: str, model: OpenedModel, *inputs: str) -> None:
    if output != STDIN:
        corpus = data_files(RunConfig.parse(model.settings))
        refuse_to_erase(output, [*inputs, *input_files(model.request), *corpus])
