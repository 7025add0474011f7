"""Finds the characters of a corpus that a model's tokenizers would lose."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial

from nmt.cache import Cache
from nmt.corpus.pairs import Pair, ParallelText
from nmt.corpus.placeholder_syntax import unescaped
from nmt.tokens.codec import SIDES, Codec
from nmt.tokens.markup.markup import Markup
from nmt.tokens.tokenizer import SPACE_MARK, Tokenizer
from nmt.tokens.words import Words

_ENOUGH_PAIRS = 100  # to learn a character from


def missing_characters(
    codec: Codec, texts: Sequence[ParallelText], others: Iterable[Pair], cache: Cache
) -> list[str]:
    """The characters that the model cannot read in a source, or cannot write in a target."""
    if isinstance(codec.target, Words):  # its tokens are words, of the user's own choice
        return []
    sources, targets = _characters(texts, others, cache)
    source = codec.source
    unread = {c for c, ids in _encoded_alone(source, sources) if source.unknown_id in ids}
    return sorted(unread | _unwritable(codec.target, targets))


def missing_capitals(codec: Codec, texts: Sequence[ParallelText], cache: Cache) -> list[str]:
    """The capitals that neither the model nor the targets have, of letters that both have."""
    _, targets = _characters(texts, (), cache)
    if not any(map(str.isupper, targets)):
        return []
    letters = set(targets) - _unwritable(codec.target, targets)
    capitals = {c.title() for c in letters if c.islower() and len(c.title()) == 1}
    return sorted(_unwritable(codec.target, sorted(capitals.difference(targets))))


def unlearned_characters(
    added: Iterable[str], codec: Codec, texts: Sequence[ParallelText], cache: Cache
) -> str:
    """The added characters that too few targets have for the model to learn them. One that the
    translators mostly replace does not count, since it should not be copied."""
    if not (wanted := set(added)):
        return ""
    markup = Markup(codec.markup.patterns)  # terms change no count

    def count(text: ParallelText) -> bytes:
        written, kept = Counter[str](), Counter[str]()
        for source, target, _ in text:
            if not wanted.isdisjoint(unescaped(source) + unescaped(target)):
                in_source, in_target = map(wanted.intersection, markup.masked(source, target))
                written.update(in_target)
                kept.update(in_source & in_target)
                kept.subtract(in_source - in_target)
        return json.dumps([written, kept]).encode()

    written, kept = Counter[str](), Counter[str]()
    for text in texts:
        key = [text.identity, sorted(wanted), markup.store()[0]]
        counts = cache.value("character-counts", key, partial(count, text))
        written_here, kept_here = json.loads(counts)
        written.update(written_here)
        kept.update(kept_here)
    return "".join(c for c in sorted(wanted) if written[c] < _ENOUGH_PAIRS and kept[c] >= 0)


def listed(characters: Sequence[str]) -> str:
    return abridged([c if c.isprintable() else f"U+{ord(c):04X}" for c in characters], 40)


def abridged(items: Sequence[str], most: int) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return " ".join(items[:most]) + more


def _characters(
    texts: Sequence[ParallelText], others: Iterable[Pair], cache: Cache
) -> list[list[str]]:
    """Those of the sources and those of the targets, each in order."""
    found = [_character_sets(others)]
    for text in texts:
        found.append(cache.value("characters", text.identity, partial(_character_sets, text)))
    sides = zip(*map(json.loads, found), strict=True)
    return [sorted(filter(_is_text, set("".join(side)))) for side in sides]


def _unwritable(tokenizer: Tokenizer, characters: list[str]) -> set[str]:
    encoded = _encoded_alone(tokenizer, characters)
    return {
        c for c, ids in encoded if tokenizer.unknown_id in ids or c not in tokenizer.decode(ids)
    }


def _character_sets(pairs: Iterable[Pair]) -> bytes:
    """As JSON, the sources' characters and the targets', also composed and unescaped."""
    sides: tuple[set[str], set[str]] = set(), set()
    for pair in pairs:
        for seen, text in zip(sides, (pair.source, pair.target), strict=True):
            text += unescaped(text) if "&" in text else ""
            seen.update(text if text.isascii() else text + unicodedata.normalize("NFC", text))
    return json.dumps(["".join(sorted(seen)) for seen in sides]).encode()


def _is_text(character: str) -> bool:
    is_blank = character in (" ", SPACE_MARK, "\ufeff")
    return not is_blank and unicodedata.category(character) not in ("Cc", "Zl", "Zp")


def _encoded_alone(tokenizer: Tokenizer, characters: list[str]) -> Iterable[tuple[str, list[int]]]:
    """Each character with its ids. It goes between two known ones, as an outer space is lost."""
    known = min(filter(str.isalnum, tokenizer.alphabet), default="")
    encoded = tokenizer.encode([known + character + known for character in characters])
    return zip(characters, encoded, strict=True)


def round_trip_findings(codec: Codec, pairs: Sequence[Pair]) -> list[str]:
    """Describes the characters that encoding and decoding these pairs would lose."""
    findings = []
    for side in SIDES:
        tokenizer, lines = getattr(codec, side), [getattr(pair, side) for pair in pairs]
        lost, altered = Counter[str](), 0
        for line, ids in zip(lines, tokenizer.encode(lines), strict=True):
            if (decoded := tokenizer.decode(ids)) != line:
                written = Counter(line.replace(" ", "").replace("\ufeff", ""))
                if missing := written - Counter(decoded.replace("<unk>", "")):
                    lost, altered = lost + missing, altered + 1
        if lost:
            examples = ", ".join(f"{c!r} (U+{ord(c):04X}) {n:,}x" for c, n in lost.most_common(8))
            findings.append(
                f"the {side} tokenizer loses or alters characters in {altered:,} of {len(lines):,} "
                f"sentences checked: {examples}; subwords learned by data.subwords lose none"
            )
    return findings
