"""The task prefix and language tags that open each sentence."""

import difflib
import re
from dataclasses import replace

from nmt.config.data import DataConfig
from nmt.errors import UserError
from nmt.tokens.codec import Codec
from nmt.tokens.pieces import TAG, Pieces
from nmt.tokens.tokenizer import Tokenizer

_CONTROL = rf"{TAG.pattern}|<2\w+>|｟(?!ph|mrk_)[^｟｠：]*｠"  # and no placeholder or case mark
_LANGUAGE = r"<(?![bht]r|[uod]l|li|em|t[dh])([a-z]{2}(?:[-_]\w+)?)>(?!.*</\1>)"  # and not HTML
_PRETRAINED_PREFIX = re.compile(rf"(?:(?:{_CONTROL}|translate \w+ to \w+:)\s*)*")
_OWN_PREFIX = re.compile(rf"(?:(?:{_CONTROL}|__\w+__|{_LANGUAGE})\s+){{0,4}}")


def typed_prefix(line: str, tokenizer: Tokenizer) -> str:
    """The language tags or the task that a line itself begins with. Each sentence needs them."""
    match = (_PRETRAINED_PREFIX if isinstance(tokenizer, Pieces) else _OWN_PREFIX).match(line)
    return match[0] if match else ""


def with_prefixes(codec: Codec, config: DataConfig) -> Codec:
    """Sets the prefixes that the config gives. The others stay as they are."""
    source, target = config.source_prefix, config.target_prefix
    if source is not None:
        codec = replace(codec, source_prefix=_encoded(source.strip(), codec.source, "source"))
    if target is not None:
        codec = replace(codec, target_prefix=_encoded(target.strip(), codec.target, "target"))
    return codec


def missing_tag(codec: Codec, config: DataConfig, source_line: str = "") -> str | None:
    """An error message if a language tag is needed, and neither given nor waived by `""`."""
    for side, line in (("source", source_line), ("target", "")):
        tokenizer, key = getattr(codec, side), f"{side}_prefix"
        is_given = getattr(config, key) is not None or getattr(codec, key)
        if tokenizer.needs_tag and not is_given and not tokenizer.starts_with_tag(line):
            tags = _similar_tags("en", tokenizer)
            return f"data.{key}: is required, as this model expects a language tag, such as {tags}"
    return None


def _encoded(prefix: str, tokenizer: Tokenizer, side: str) -> tuple[int, ...]:
    if not prefix:
        return ()
    remedy = "or add it with `nmt-main update_vocab`"
    if isinstance(tokenizer, Pieces):
        words = prefix.split()
        for word in words:
            must_be_tag = TAG.fullmatch(word) or (tokenizer.needs_tag and word == words[0])
            if must_be_tag and word not in tokenizer.tags:
                raise UserError(
                    f"data.{side}_prefix: {word} is not a language tag of this model; "
                    f"use one ({_similar_tags(word, tokenizer) or 'it has none'}), {remedy}"
                )
    (ids,) = tokenizer.encode([prefix])
    if tokenizer.unknown_id in ids:
        raise UserError(
            f"data.{side}_prefix: the vocabulary lacks a part of {prefix!r}; change it, {remedy}"
        )
    return tuple(ids)


def _similar_tags(word: str, tokenizer: Tokenizer) -> str:
    return ", ".join(difflib.get_close_matches(word, tokenizer.tags, 3, cutoff=0))
