"""Finds the characters of a corpus that a model's tokenizers would lose."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from nmt.cache import Cache
from nmt.corpus.pairs import Pair, ParallelText
from nmt.tokens.codec import Codec
from nmt.tokens.markup.markup import Markup
from nmt.tokens.tokenizer import Tokenizer
from nmt.tokens.words import Words

_LISTED = 40
_ENOUGH_PAIRS = 100  # to learn a character from
_NO_TEXT = {"Cc", "Zl", "Zp"}


def missing_characters(
    codec: Codec, texts: Sequence[ParallelText], others: Iterable[Pair], cache: Cache
) -> list[str]:
    """Those that the model cannot read in a source, or cannot write in a target."""
    if isinstance(codec.target, Words):  # its tokens are words, of the user's own choice
        return []

    def of(text: ParallelText) -> list[str]:
        return json.loads(cache.value("characters", text.identity, lambda: _dumped(text)))

    sides = zip(*map(of, texts), json.loads(_dumped(others)), strict=True)
    sources, targets = (sorted(filter(_is_text, set("".join(side)))) for side in sides)
    unread = {c for c, ids in _probed(codec.source, sources) if codec.source.unknown_id in ids}
    unwritten = {
        character
        for character, ids in _probed(codec.target, targets)
        if codec.target.unknown_id in ids or character not in codec.target.decode(ids)
    }
    return sorted(unread | unwritten)


def unlearned_characters(
    added: Iterable[str], codec: Codec, texts: Sequence[ParallelText], cache: Cache
) -> str:
    """Those that few targets have, unless the translators mostly put others in their place."""
    wanted, markup = set(added), Markup(codec.markup.patterns)  # terms change no count

    def counted(text: ParallelText) -> bytes:
        written, kept = Counter[str](), Counter[str]()
        for pair in text:
            if not (wanted.isdisjoint(pair.source) and wanted.isdisjoint(pair.target)):
                source, target = map(wanted.intersection, markup.masked(*pair[:2]))
                written.update(target)
                kept.update(source & target)
                kept.subtract(source - target)
        return json.dumps([written, kept]).encode()

    written, kept = Counter[str](), Counter[str]()
    for text in texts if wanted else ():
        key = [text.identity, sorted(wanted), markup.store()[0]]
        counts = json.loads(cache.value("character-counts", key, partial(counted, text)))
        written.update(counts[0])
        kept.update(counts[1])
    return "".join(c for c in sorted(wanted) if written[c] < _ENOUGH_PAIRS and kept[c] >= 0)


def listed(characters: Sequence[str]) -> str:
    shown = (c if c.isprintable() else f"U+{ord(c):04X}" for c in characters[:_LISTED])
    return " ".join(shown) + f" and {len(characters) - _LISTED:,} more" * (
        len(characters) > _LISTED
    )


def _dumped(pairs: Iterable[Pair]) -> bytes:
    sides: tuple[set[str], set[str]] = set(), set()
    for pair in pairs:
        for seen, text in zip(sides, pair[:2], strict=True):
            seen.update(text if text.isascii() else text + unicodedata.normalize("NFC", text))
    return json.dumps(["".join(sorted(seen)) for seen in sides]).encode()


def _is_text(character: str) -> bool:
    return character not in " \u2581\ufeff" and unicodedata.category(character) not in _NO_TEXT


def _probed(tokenizer: Tokenizer, characters: list[str]) -> Iterable[tuple[str, list[int]]]:
    """Each between two known ones, since a space at an end is stripped."""
    known = (token for token in tokenizer.tokens() if len(token) == 1 and token.isalnum())
    side = min(known, default="")
    return zip(characters, tokenizer.encode([f"{side}{c}{side}" for c in characters]), strict=True)


def round_trip_findings(codec: Codec, pairs: Sequence[Pair]) -> list[str]:
    """Describes the characters that encoding and decoding these pairs would lose."""
    return [
        *_lost_characters("source", codec.source, [pair.source for pair in pairs]),
        *_lost_characters("target", codec.target, [pair.target for pair in pairs]),
    ]


def _lost_characters(side: str, tokenizer: Tokenizer, lines: list[str]) -> Iterator[str]:
    lost, altered = Counter[str](), 0
    for line, ids in zip(lines, tokenizer.encode(lines), strict=True):
        if (back := tokenizer.decode(ids)).split(" ") != line.split(" "):
            if missing := Counter(line.replace(" ", "").replace("\ufeff", "")) - Counter(
                back.replace("<unk>", "")
            ):
                lost += missing
                altered += 1
    if lost:
        examples = ", ".join(f"{c!r} (U+{ord(c):04X}) {n:,}x" for c, n in lost.most_common(8))
        yield (
            f"the {side} tokenizer loses or alters characters in {altered:,} of {len(lines):,} "
            f"sentences checked: {examples}; subwords learned by data.subwords lose none"
        )
