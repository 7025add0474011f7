"""The task prefix and language tags that open each sentence."""

import difflib
from dataclasses import replace

from nmt.config.data import DataConfig
from nmt.errors import UserError
from nmt.tokens.codec import Codec
from nmt.tokens.pieces import TAG, Pieces
from nmt.tokens.tokenizer import Tokenizer


def with_prefixes(codec: Codec, config: DataConfig) -> Codec:
    """A key that is not given leaves the codec's own prefix."""
    source, target = config.source_prefix, config.target_prefix
    if source is not None:
        codec = replace(codec, source_prefix=_encoded(source.strip(), codec.source, "source"))
    if target is not None:
        codec = replace(codec, target_prefix=_encoded(target.strip(), codec.target, "target"))
    return codec


def missing_tag(codec: Codec, config: DataConfig, source_line: str = "") -> str | None:
    """The fault, if the model expects a language tag that is neither given nor waived by `""`."""
    for side, line in (("source", source_line), ("target", "")):
        tokenizer, key = getattr(codec, side), f"{side}_prefix"
        if isinstance(tokenizer, Pieces) and tokenizer.needs_tag and getattr(config, key) is None:
            if not getattr(codec, key) and not tokenizer.starts_with_tag(line):
                tags = _near("en", tokenizer)
                return (
                    f"data.{key}: is required, as this model expects a language tag, such as {tags}"
                )
    return None


def _encoded(prefix: str, tokenizer: Tokenizer, side: str) -> tuple[int, ...]:
    if not prefix:
        return ()
    remedy = "or add it with `nmt-main update_vocab`"
    if isinstance(tokenizer, Pieces):
        words = prefix.split()
        for word in [*filter(TAG.fullmatch, words), *words[: tokenizer.needs_tag]]:
            if word not in tokenizer.tags:
                raise UserError(
                    f"data.{side}_prefix: {word} is not a language tag of this model; "
                    f"use one ({_near(word, tokenizer) or 'it has none'}), {remedy}"
                )
    (ids,) = tokenizer.encode([prefix])
    if tokenizer.unknown_id in ids:
        raise UserError(
            f"data.{side}_prefix: the vocabulary lacks a part of {prefix!r}; change it, {remedy}"
        )
    return tuple(ids)


def _near(word: str, tokenizer: Pieces) -> str:
    return ", ".join(difflib.get_close_matches(word, tokenizer.tags, 3, cutoff=0))
