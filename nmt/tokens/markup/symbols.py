"""Finds the text that a model would lose or change, to carry it around the model as a code."""

import re
import unicodedata
from functools import cache, lru_cache

# Units, arrows, mathematics and emoji. Even a corpus that has them seldom has enough to learn from.
_SIGNS = "\xb1\xb5\xd7\xf7\u2190-\u2bff\U0001f000-\U0001faff"
_MODIFIERS = "\ufe0e\ufe0f\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f"  # of style, skin and flags
_PUNCTUATION = "\xa1-\xac\xae-\xbf\u2010-\u2027\u2030-\u205e\u20a0-\u218f"
# Of the scripts that put spaces between words.
_LETTERS = "A-Za-z\xc0-\xd6\xd8-\xf6\xf8-\u0dff\u10a0-\u139f\u1e00-\u1fff\uac00-\ud7af\u200c\u200d"
_PLAIN = r"\x00-\x1f\x7f\xad\sA-Za-z0-9_&"  # with the signs of access keys
_BLANK = "\u200b-\u200f\ufeff\ufffd"  # a tokenizer reads them as spaces
_APOSTROPHE = r"(?<=\w)\u2019\w"


@lru_cache(8)  # each direction and each glossary makes a new codec, with the same alphabets
def carried_pattern(
    source: frozenset[str], target: frozenset[str], unlearned: str, is_pretrained: bool = True
) -> str:
    """Matches symbols, and words with a character that is in neither side's alphabet.

    The tokenizer of a pretrained model also reads the characters that it normalises to known ones.
    A model that was trained here has learned those of its own symbols that it can write.
    """
    known = {*source, *target}.difference(unlearned) | {" "}
    for character, forms in _other_forms().items():
        if known.issuperset(forms[0]) or (is_pretrained and known.issuperset(forms[1])):
            known.add(character)
    readable, writable = (re.escape("".join(sorted(own))) for own in (known, target - {*unlearned}))
    # A lookahead: the next character is one that the model lacks.
    unknown = f"(?![{_PLAIN}{readable}{_BLANK}]|{_APOSTROPHE})"
    if unlearned:
        unknown = f"(?:{unknown}|(?![{_PLAIN}])(?=[{re.escape(unlearned)}]))"
    sign = rf"[{_SIGNS}][{_MODIFIERS}]*+"
    emoji = rf"[0-9#*]\ufe0f?\u20e3|[\U0001f1e6-\U0001f1ff]{{2}}|{sign}(?:\u200d{sign})*"
    unwritten = f"(?![{writable} ]|{_APOSTROPHE})"
    emoji = emoji if is_pretrained else rf"(?:{unwritten}|(?=.[\ufe0f\u20e3]))(?:{emoji})"
    # An unknown letter is part of a foreign name, or stands alone, as π does.
    word = f"(?<![{_LETTERS}])[{_LETTERS}]*?{unknown}[{_LETTERS}]+"
    others = f"(?:{unknown}[^{_LETTERS}{_SIGNS}])+"
    return rf"{emoji}|{unwritten}[{_PUNCTUATION}]\ufe0f?|{word}(?: {word})*|{others}"


def token_pattern(vocabulary: str) -> str:
    """Tokenised text has entities and tokens such as `<sep>`, `$num` and `｟mrk_…｠`. Those that a
    word vocabulary has are text, as they were in training. Any other `｟…｠` is a placeholder."""
    found = set(re.findall(r"&#?\w+;|</?\w+>|\$[a-z]+\b|｟[^｟｠]*｠", vocabulary))
    tags = {own for tag in found if tag[:2] == "</" for own in (tag, f"<{tag[2:]}")}
    known = "|".join(map(re.escape, sorted(found - tags, reverse=True))) or "(?!)"
    return f"(?=[&<$｟])(?P<_text>{known})|｟[^｟｠]*｠"


@cache
def _other_forms() -> dict[str, tuple[str, str]]:
    """The characters that can be spelled with others, each in NFD and in NFKC."""
    characters = (c for c in map(chr, range(0x30000)) if not unicodedata.is_normalized("NFKD", c))
    return {
        c: (unicodedata.normalize("NFD", c), unicodedata.normalize("NFKC", c)) for c in characters
    }
