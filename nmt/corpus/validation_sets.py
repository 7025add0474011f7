"""Reads the validation sets."""

from collections.abc import Sequence

from nmt.cache import Cache
from nmt.config.corpora import TextFiles
from nmt.config.data import DataConfig
from nmt.config.schema import RunConfig
from nmt.console import warn
from nmt.corpus.corpora import training_texts
from nmt.corpus.dropped import describe_dropped
from nmt.corpus.pairs import Pair, ParallelText
from nmt.corpus.selection import hold_out
from nmt.errors import UserError


def read_eval_sets(config: RunConfig, texts: Sequence[ParallelText] = ()) -> dict[str, list[Pair]]:
    """`texts` are the training corpora, for a caller that has them open."""
    data = config.data
    sets = {}
    for name, files in data.eval_texts.items():
        sets[name] = read_eval_set(files, data.for_eval_set(name))
    held_out = data.held_out_sets
    for name, own in held_out.items():
        texts = texts or training_texts(data, locate=None)
        real = [text for text in texts if not text.corpus.maker]
        if not real:
            raise UserError("data.hold_out: a model wrote every pair; give a validation set")
        if len(held_out) > 1:
            direction = own.source_language, own.target_language
            real = [text for text in real if text.direction == direction]
        sets[name] = hold_out(real, data.hold_out, Cache(data.cache_dir))
    return sets


def read_eval_set(files: TextFiles, data: DataConfig) -> list[Pair]:
    text = ParallelText(files, data)
    pairs = list(text)
    if text.left_out:
        warn(f"{text}: not evaluating on {describe_dropped(text.left_out)}")
    if not pairs:
        raise UserError(f"{files.paths[0]}: no sentence to evaluate on; fill or remove it")
    return pairs
