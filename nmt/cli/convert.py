"""`import`, `export` and `update_vocab`."""

from argparse import Namespace
from pathlib import Path

from nmt.checkpoints.checkpoint import write_model
from nmt.checkpoints.safekeeping import empty_folder
from nmt.checkpoints.stored_model import StoredModel
from nmt.cli.request import asked_languages
from nmt.cli.workers import process_of
from nmt.config.resolver import ResolvedConfig
from nmt.config.schema import EXPORT_FORMATS, RunConfig
from nmt.console import log
from nmt.errors import UserError
from nmt.inference.exporting import export_stored
from nmt.inference.opening import open_for_use
from nmt.interop.vocabulary import updated_model
from nmt.text import read_lines
from nmt.tokens.prefixes import with_prefixes


def import_model(request: ResolvedConfig, flags: Namespace) -> None:
    output = empty_folder(flags.output_dir)
    _write(*open_for_use(request, flags.source, prefixes=False), output)


def update_vocab(request: ResolvedConfig, flags: Namespace) -> None:
    added = list(flags.add_tokens or ())
    if flags.add_tokens_file:
        added += filter(None, (line.strip() for line in read_lines(flags.add_tokens_file)))
    if not (added or flags.src_vocab or flags.tgt_vocab):
        raise UserError("nothing to change; pass --add_tokens, --src_vocab or --tgt_vocab")
    for token in added:
        if len(token.split()) != 1:
            raise UserError(f"{token!r} cannot be a token; give one word without spaces for each")
    output = empty_folder(flags.output_dir)
    model, config = open_for_use(request, flags.checkpoint_path, prefixes=False)
    _write(updated_model(model, flags.src_vocab, flags.tgt_vocab, added), config, output)


def export(request: ResolvedConfig, flags: Namespace) -> None:
    format = flags.format
    if flags.quantization:
        if format != "ctranslate2":
            raise UserError("--quantization needs --format ctranslate2")
        if flags.quantization != "float32":
            format += f"_{flags.quantization}"
    if format not in EXPORT_FORMATS:
        raise UserError(
            f"{format} is not an export format; choose from {', '.join(EXPORT_FORMATS)}"
        )
    output = empty_folder(flags.output_dir)
    stored, config = open_for_use(request, flags.checkpoint_path)
    export_stored(stored, config, format, output, process_of(flags), asked_languages(flags))


def _write(model: StoredModel, config: RunConfig, output: Path) -> None:
    """Keeps the keys that say how to translate, and none that would name the old vocabulary."""
    model.codec = with_prefixes(model.codec, config.data)
    params = {key: value for key, value in config.params if key in config.params.DECODING_KEYS}
    write_model(output, model, RunConfig.parse({"params": params}))
    log.info("Wrote %s; `train.init_from: %s` starts a run from it", output, output)
