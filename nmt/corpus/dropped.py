"""The reasons for which an entry of a file makes no pair, as the user is told them."""

from collections.abc import Mapping

EMPTY = "an empty side"
UNTRANSLATED = "not translated"
FUZZY = "fuzzy"
FOREIGN = "in other languages"


def describe_dropped(counts: Mapping[str, int]) -> str:
    """Returns a text such as `1,200 fuzzy, 3 with an empty side`."""
    phrases = []
    for reason, count in counts.items():
        phrases.append(f"{count:,} with {reason}" if reason == EMPTY else f"{count:,} {reason}")
    return ", ".join(phrases)
