"""The pipeline's first and last steps: from lines to token ids, and from token ids to text."""

from collections.abc import Sequence
from typing import NamedTuple

from nmt.config.schema import RunConfig
from nmt.console import warn
from nmt.tokens.codec import Codec
from nmt.tokens.pieces import Pieces

_LONGEST_SCORED_TARGET = 1024


class Line(NamedTuple):
    number: int  # in its file, from 1
    text: str  # without white space around it


def numbered(texts: Sequence[str], first_line: int) -> list[Line]:
    return [Line(number, text.strip()) for number, text in enumerate(texts, first_line)]


def source_ids(lines: Sequence[Line], codec: Codec, config: RunConfig) -> list[list[int]]:
    """Hides each line's codes behind markers, adds its terms, tokenises it, and cuts it."""
    sources = codec.source.encode([codec.markup_in_use.source(line.text) for line in lines])
    _warn_of_lost_characters(lines, sources, codec)
    return _cut(lines, sources, config.source_limit, "infer.maximum_features_length")


def target_ids(
    lines: Sequence[Line], targets: Sequence[str], codec: Codec, config: RunConfig
) -> list[list[int]]:
    """The same for given translations of `lines`, which get the markers of their sources."""
    hidden = list(map(codec.markup_in_use.target, [line.text for line in lines], targets))
    limit = max(config.train.length_limits[1], _LONGEST_SCORED_TARGET)
    return _cut(lines, codec.target.encode(hidden), limit, "train.maximum_labels_length")


def decoded(tokens: Sequence[int | str], codec: Codec) -> str:
    # Bytes can spell a line break, which would shift every later line.
    return " ".join(codec.target.decode(tokens).replace("\0", "").splitlines())


def restored(tokens: Sequence[int | str], line: Line, codec: Codec) -> str:
    """The model's output as text, with the codes of `line` in place of their markers."""
    return codec.markup_in_use.restored(decoded(tokens, codec), line.text)


def _warn_of_lost_characters(lines: Sequence[Line], sources: list[list[int]], codec: Codec) -> None:
    if not isinstance(codec.source, Pieces):
        return
    has_unknown = any(codec.source.unknown_id in ids for ids in sources)
    unlearned = set(codec.unlearned)
    if codec.markup_in_use.carried:
        if has_unknown:
            warn("some lines have characters that the model lacks; look over their translations")
    elif has_unknown or any(unlearned.intersection(line.text) for line in lines):
        warn(
            "some lines have characters that the model lacks or has hardly learned, and it may "
            "drop or change them; a model tuned with data.placeholders: true keeps them"
        )


def _cut(lines: Sequence[Line], encoded: list[list[int]], limit: int, key: str) -> list[list[int]]:
    long = [line.number for line, ids in zip(lines, encoded, strict=True) if len(ids) > limit]
    if long:
        others = f" (and {len(long) - 1:,} more)" if len(long) > 1 else ""
        warn(f"line {long[0]}{others} is cut to {limit} tokens; split it, or raise {key}")
    return [ids[:limit] for ids in encoded]
