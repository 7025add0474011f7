"""What a pretrained model would lose or mistake, and so carries over as a placeholder."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache

# Units, arrows, mathematics and emoji. Even a corpus that has them seldom has enough to learn from.
_SIGNS = "\xb1\xb5\xd7\xf7\u2190-\u2bff\U0001f000-\U0001faff"
_PUNCTUATION = "\xa1-\xac\xae-\xbf\u2010-\u2027\u2030-\u205e\u20a0-\u218f"
# Of the scripts that put spaces between words.
_LETTERS = "A-Za-z\xc0-\xd6\xd8-\xf6\xf8-\u0dff\u10a0-\u139f\u1e00-\u1fff\uac00-\ud7af"
_PLAIN = r"\x00-\x1f\x7f-\xa0\xad\sA-Za-z0-9_&"  # with the signs of access keys
# Accents and Hangul's parts, which a tokenizer joins to their letter, and what has no shape.
_DEPENDENT = "\u0300-\u036f\u1100-\u11ff\u3099\u309a\u2000-\u206f\ufe00-\ufe0f\ufeff\ufffd"


def pattern_of(
    read: Iterable[str], written: Iterable[str], unlearned: str = "", tags: Iterable[str] = ()
) -> str:
    """For a model that has these tokens in its sources, and these in its targets."""
    source, target = (
        re.escape("".join(t for t in side if len(t) == 1 and t not in unlearned))
        for side in (read, written)
    )
    in_tags = re.escape("".join(sorted(set("".join(tags)))))  # a line may begin with one
    strange = f"(?![{_PLAIN}{in_tags}{source}{target}{_DEPENDENT}{_respelled()}])"
    if unlearned:
        strange = f"(?:{strange}|(?![{_PLAIN}{in_tags}])(?=[{re.escape(unlearned)}]))"
    symbol = rf"(?:[{_SIGNS}]|(?![{target} ])[{_PUNCTUATION}])\ufe0f?"
    # Such a letter is part of a foreign name, or stands alone, as π does.
    word = f"(?<![{_LETTERS}])[{_LETTERS}]*?{strange}[{_LETTERS}]+"
    return f"{symbol}|{word}(?: {word})*|(?:{strange}[^{_LETTERS}])+"


@cache
def _respelled() -> str:
    """A tokenizer reads these as other characters, so no vocabulary has them."""
    characters = map(chr, range(0x30000))
    return "".join(c for c in characters if not unicodedata.is_normalized("NFKC", c))
