"""The reasons for which an entry of a file makes no pair, as the user is told them."""

from collections.abc import Mapping

EMPTY = "an empty side"
UNTRANSLATED = "not translated"
FUZZY = "fuzzy"
UNCONFIRMED = "unconfirmed"
REJECTED = "rejected"
FOREIGN = "in other languages"


def describe_dropped(counts: Mapping[str, int]) -> str:
    """Returns a text such as `1,200 fuzzy, 3 with an empty side`."""
    phrases = {EMPTY: f"with {EMPTY}"}
    return ", ".join(f"{count:,} {phrases.get(why, why)}" for why, count in counts.items())
