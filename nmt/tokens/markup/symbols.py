"""What a pretrained model would lose or mistake, and so carries over as a placeholder."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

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


def pattern_of(
    read: Iterable[str], written: Iterable[str], unlearned: str = "", tags: Iterable[str] = ()
) -> str:
    """For a model that has these tokens in its sources, and these in its targets."""
    read, written = ({t for t in side if len(t) == 1} - set(unlearned) for side in (read, written))
    known = {*read, *written, " "}
    apart = unicodedata.normalize("NFD", "\n".join(known))
    known.update(_PART.findall(apart))
    known |= {character for character, parts in _respelled().items() if known.issuperset(parts)}
    readable, target = (re.escape("".join(sorted(side))) for side in (known, written))
    in_tags = re.escape("".join(sorted(set("".join(tags)))))  # a line may begin with one
    strange = f"(?![{_PLAIN}{in_tags}{readable}{_BLANK}]{_joining_accents(apart)})"
    if unlearned:
        strange = f"(?:{strange}|(?![{_PLAIN}{in_tags}])(?=[{re.escape(unlearned)}]))"
    sign = rf"[{_SIGNS}](?:\ufe0f?\u200d[{_SIGNS}])*"  # an emoji may be several, joined
    symbol = rf"(?:{sign}|(?![{target} ])[{_PUNCTUATION}])\ufe0f?"
    # Such a letter is part of a foreign name, or stands alone, as π does.
    word = f"(?<![{_LETTERS}])[{_LETTERS}]*?{strange}[{_LETTERS}]+"
    return f"{symbol}|{word}(?: {word})*|(?:{strange}[^{_LETTERS}])+"


def _joining_accents(letters: str) -> str:
    """Alternatives that match an accent only after what it follows in one of these letters."""
    bases = defaultdict[str, str](str)
    for base, accent in sorted(set(_ACCENTED.findall(letters))):
        bases[accent] += re.escape(base)
    return "".join(f"|(?<=[{before}]){accent}" for accent, before in bases.items())


@cache
def _respelled() -> dict[str, str]:
    """The characters that a tokenizer reads as others, so that no vocabulary has them."""
    characters = (c for c in map(chr, range(0x30000)) if not unicodedata.is_normalized("NFKC", c))
    return {character: unicodedata.normalize("NFKC", character) for character in characters}
