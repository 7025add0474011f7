"""Lines to ids and back, by the same rules whichever engine runs the model."""

from collections.abc import Sequence

from nmt.config.schema import ParamsConfig, RunConfig
from nmt.console import warn
from nmt.corpus.pairs import Pair
from nmt.tokens.codec import Codec
from nmt.tokens.pieces import Pieces

_LONGEST_SCORED_TARGET = 1024


def encode_sources(
    lines: Sequence[str], codec: Codec, config: RunConfig, first_line: int = 1
) -> list[list[int]]:
    sources = codec.source.encode([codec.markup_in_use.source(line.strip()) for line in lines])
    _warn_of_lost_characters(lines, sources, codec)
    return _cut(sources, config.source_limit, "infer.maximum_features_length", first_line)


def encode_targets(
    pairs: Sequence[Pair], codec: Codec, config: RunConfig, first_line: int = 1
) -> list[list[int]]:
    lines = [codec.markup_in_use.target(pair.source, pair.target) for pair in pairs]
    limit = max(config.train.length_limits[1], _LONGEST_SCORED_TARGET)
    return _cut(codec.target.encode(lines), limit, "train.maximum_labels_length", first_line)


def decode_line(ids: Sequence[int | str], codec: Codec) -> str:
    # Bytes can spell a line break, which would shift every later line.
    return " ".join(codec.target.decode(ids).replace("\0", "").splitlines())


def translation_of(line: str, ids: Sequence[int | str], codec: Codec) -> str:
    return codec.markup_in_use.restored(decode_line(ids, codec), line.strip())


def warn_of_unused_keys(params: ParamsConfig, codec: Codec) -> None:
    if params.replace_unknown_target and codec.target.unknown_id in codec.target.never_output:
        warn("params.replace_unknown_target has no effect: this model never writes <unk>")
    if params.sampling_topk != 1 and params.beam_width > 1:
        warn("params.beam_width has no effect: sampling_topk draws each hypothesis on its own")
    if params.length_normalization and not params.length_penalty:
        warn("params.length_normalization has no effect: length_penalty, its power, is 0; try 1")


def _warn_of_lost_characters(lines: Sequence[str], sources: list[list[int]], codec: Codec) -> None:
    if not isinstance(codec.source, Pieces):
        return
    is_unread = any(codec.source.unknown_id in ids for ids in sources)
    if codec.markup_in_use.carried:
        if is_unread:
            warn("some lines have characters that the model lacks; look over their translations")
    elif is_unread or not all(map(set(codec.unlearned).isdisjoint, lines)):
        warn(
            "some lines have characters that the model lacks or has hardly learned, and it may "
            "drop or change them; a model tuned with data.placeholders: true keeps them"
        )


def _cut(sentences: list[list[int]], limit: int, key: str, first_line: int) -> list[list[int]]:
    if long := [number for number, ids in enumerate(sentences, first_line) if len(ids) > limit]:
        others = f" (and {len(long) - 1:,} more)" if len(long) > 1 else ""
        warn(f"line {long[0]}{others} is cut to {limit} tokens; split it, or raise {key}")
    return [ids[:limit] for ids in sentences]
