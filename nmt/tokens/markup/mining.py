"""Finds words that translate each other in a corpus."""

from collections import Counter
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import product

from nmt.tokens.markup.terms import WORD, Glossary

_MOST_MEETINGS = 1_000_000  # of a source word and a target word, which bounds time and memory
_LONGEST_SIDE = 1000  # characters; one long pair must not use up the whole sample
_LEAST_DICE = Fraction(1, 5)
_LETTERS = 4


def mined_terms(pairs: Iterable[tuple[str, str]]) -> Glossary:
    """Training gives these as terms too. Shown a glossary's few terms alone, a model would learn
    those by heart, and not to follow whatever it is given (Bergmanis and Pinnis, 2021)."""
    return Glossary(link for link in linked_words(pairs) if link[0] != link[1].casefold())


def linked_words(pairs: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """Two words of a pair are linked if each goes with the other more than with any rival."""
    sample, meetings = [], 0
    for pair in pairs:
        if max(map(len, pair)) > _LONGEST_SIDE:
            continue
        sources, targets = map(_words, pair)
        sample.append((sources, targets))
        if (meetings := meetings + len(sources) * len(targets) + 1) > _MOST_MEETINGS:
            break
    counts = [Counter(word for pair in sample for word in pair[side]) for side in (0, 1)]
    together = Counter(both for pair in sample for both in product(*pair))
    for sources, targets in sample:
        dice = {
            (source, target): 2 * together[source, target] / (counts[0][source] + counts[1][target])
            for source, target in product(sources, targets)
        }
        for source in sources if targets else ():
            best, target = max((dice[source, target], target) for target in targets)
            rivals = [dice[source, t] for t in targets] + [dice[s, target] for s in sources]
            is_clear = sum(rival >= best for rival in rivals) == 2  # itself, once on each side
            if is_clear and best >= _LEAST_DICE:
                yield source, targets[target]


def _words(line: str) -> dict[str, str]:
    """Each in one case, and as it is written."""
    words = (word for word in WORD.findall(line) if len(word) >= _LETTERS and not word.isdigit())
    return {word.casefold(): word for word in words}
