"""Finds the text that a pretrained model would lose or change, to carry it as a placeholder."""

import re
import unicodedata
from collections import defaultdict
from functools import cache, lru_cache

# Units, arrows, mathematics and emoji. Even a corpus that has them seldom has enough to learn from.
_SIGNS = "\xb1\xb5\xd7\xf7\u2190-\u2bff\U0001f000-\U0001faff"
_PUNCTUATION = "\xa1-\xac\xae-\xbf\u2010-\u2027\u2030-\u205e\u20a0-\u218f"
# Of the scripts that put spaces between words.
_LETTERS = "A-Za-z\xc0-\xd6\xd8-\xf6\xf8-\u0dff\u10a0-\u139f\u1e00-\u1fff\uac00-\ud7af\u200c\u200d"
_PLAIN = r"\x00-\x1f\x7f\xad\sA-Za-z0-9_&"  # with the signs of access keys
_BLANK = "\u200b-\u200f\ufeff\ufffd"  # a tokenizer reads them as spaces
# Parts of Hangul and kana, and accents after a letter: a tokenizer joins them into letters.
_PART = re.compile("[\u1100-\u11ff\u3099\u309a]")
_ACCENTED = re.compile("(.)(?=([\u0300-\u036f]))")


@lru_cache(8)  # each direction and each glossary makes a new codec, with the same alphabets
def carried_pattern(
    source: frozenset[str], target: frozenset[str], unlearned: str, tags: frozenset[str]
) -> str:
    """Matches symbols, and words with a character that is in neither side's alphabet."""
    known = {*source, *target}.difference(unlearned) | {" "}
    decomposed = unicodedata.normalize("NFD", "\n".join(known))
    known.update(_PART.findall(decomposed))
    known |= {character for character, form in _nfkc_forms().items() if known.issuperset(form)}
    # The contents of three character classes. A line may begin with a tag.
    classes = known, target.difference(unlearned), set("".join(tags))
    readable, writable, in_tags = (re.escape("".join(sorted(own))) for own in classes)
    # A lookahead: the next character is one that the model lacks.
    unknown = f"(?![{_PLAIN}{in_tags}{readable}{_BLANK}]{_joining_accents(decomposed)})"
    if unlearned:
        unknown = f"(?:{unknown}|(?![{_PLAIN}{in_tags}])(?=[{re.escape(unlearned)}]))"
    sign = rf"[{_SIGNS}](?:\ufe0f?\u200d[{_SIGNS}])*"  # an emoji may be several, joined
    symbol = rf"(?:{sign}|(?![{writable} ])[{_PUNCTUATION}])\ufe0f?"
    # An unknown letter is part of a foreign name, or stands alone, as π does.
    word = f"(?<![{_LETTERS}])[{_LETTERS}]*?{unknown}[{_LETTERS}]+"
    return f"{symbol}|{word}(?: {word})*|(?:{unknown}[^{_LETTERS}])+"


def _joining_accents(decomposed: str) -> str:
    """Alternatives that match an accent only after a base with which it forms a known letter."""
    bases = defaultdict[str, str](str)
    for base, accent in sorted(set(_ACCENTED.findall(decomposed))):
        bases[accent] += re.escape(base)
    return "".join(f"|(?<=[{before}]){accent}" for accent, before in bases.items())


@cache
def _nfkc_forms() -> dict[str, str]:
    """The characters that a tokenizer normalises to others, so that no vocabulary has them."""
    characters = (c for c in map(chr, range(0x30000)) if not unicodedata.is_normalized("NFKC", c))
    return {character: unicodedata.normalize("NFKC", character) for character in characters}
