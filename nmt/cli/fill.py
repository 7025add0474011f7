"""`infer` where only the best translation is wanted: of a PO or XLIFF file, or by an export."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from nmt.cli.inputs import LINES_AT_ONCE, languages_of, open_directed, refuse_to_erase_any
from nmt.cli.outputs import translated_lines, write_whole
from nmt.cli.workers import process_of
from nmt.config.resolver import ResolvedConfig
from nmt.config.schema import RunConfig
from nmt.console import log, warn
from nmt.corpus.languages import distance
from nmt.corpus.placeholder_syntax import is_intact
from nmt.errors import UserError
from nmt.inference.catalogs import Document
from nmt.inference.loaded_model import Model
from nmt.inference.opening import load_translator
from nmt.interop.description import is_export
from nmt.text import STDIN
from nmt.tokens.codec import Codec


class Plain(NamedTuple):
    translate: Callable[[Sequence[str]], list[str]]
    codec: Codec
    config: RunConfig


def open_plain(request: ResolvedConfig, flags: Namespace, language: str | None = None) -> Plain:
    """A model of several languages writes `language`, unless the user has named one."""
    infer, source = request.config.infer, flags.features_file or STDIN
    if infer.n_best > 1 or infer.with_scores or infer.with_alignments:
        raise UserError(
            "infer: an export, or a PO or XLIFF file, gives one plain translation of each text; "
            "remove n_best, with_scores and with_alignments"
        )
    if flags.checkpoint_path and is_export(Path(flags.checkpoint_path)):
        served = Model(flags.checkpoint_path, request)
        refuse_to_erase_any(flags.predictions_file, request, served._engine.settings, source)
        named = {"target_language": language} if served._engine.codec.directions[1:] else {}
        config, codec = served._for((named if language else {}) | languages_of(flags))
        return Plain(lambda lines: served._engine.translate(lines, config, codec), codec, config)
    model, config = open_directed(request, flags, language)
    refuse_to_erase_any(flags.predictions_file, request, model.settings, source)
    translator, batcher = load_translator(model, config, config.infer, process_of(flags))

    def translate(lines: Sequence[str]) -> list[str]:
        return [best.text for (best,) in translator.translate(lines, batcher)]

    return Plain(translate, model.codec, config)


def fill(document: Document, request: ResolvedConfig, flags: Namespace) -> None:
    model = open_plain(request, flags, document.language)
    language = model.config.data.target_language
    if language and document.language and distance(language, document.language) is None:
        raise UserError(
            f"{flags.features_file}: is for {document.language}, and the model translates into "
            f"{language}; use another model, or correct the file's language"
        )
    protects, broken = model.codec.markup.patterns is not None, list[str]()

    def translate(lines: Sequence[str]) -> list[str]:
        texts: list[str] = []
        with translated_lines(flags, len(lines)) as add:
            for start in range(0, len(lines), LINES_AT_ONCE):
                texts += model.translate(lines[start : start + LINES_AT_ONCE])
                add(len(texts) - start)
        broken.extend(pair[0] for pair in zip(lines, texts, strict=True) if not is_intact(*pair))
        return texts

    write_whole(flags.predictions_file, document.translated(translate, protects))
    if broken and not protects:
        warn(
            f"{len(broken):,} translations have broken placeholders, such as that of "
            f"{broken[0][:60]!r}; a model tuned with data.placeholders: true keeps them"
        )
    log.info("Filled %s entries, and marked them for review", f"{document.filled:,}")
