"""Finds words that translate each other in a corpus."""

from collections import Counter
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import product

from nmt.tokens.markup.terms import WORD, Glossary

_MAX_WORD_PAIRS = 1_000_000  # in the sample, which bounds time and memory
_MAX_CHARACTERS = 1000  # of a side; one long pair must not use up the whole sample
_MIN_DICE = Fraction(1, 5)
_MIN_LETTERS = 4

_Words = dict[str, str]  # each word of a sentence, case-folded and as it is written


def mined_terms(pairs: Iterable[tuple[str, str]]) -> Glossary:
    """Training gives these as terms too. Shown a glossary's few terms alone, a model would learn
    those by heart, and not to follow whatever it is given (Bergmanis and Pinnis, 2021)."""
    links = linked_words(pairs)
    return Glossary((source, target) for source, target in links if source != target.casefold())


def linked_words(pairs: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """Links two words of a pair if each is the other's best match there, by Dice's coefficient."""
    sample = _sample(pairs)
    source_counts = Counter(word for sources, _ in sample for word in sources)
    target_counts = Counter(word for _, targets in sample for word in targets)
    together = Counter(both for sources, targets in sample for both in product(sources, targets))
    for sources, targets in sample:
        if not targets:
            continue
        dice = {
            (s, t): 2 * together[s, t] / (source_counts[s] + target_counts[t])
            for s, t in product(sources, targets)
        }
        for source in sources:
            best, target = max((dice[source, t], t) for t in targets)
            rivals = [dice[source, t] for t in targets if t != target]
            rivals += [dice[s, target] for s in sources if s != source]
            if best >= _MIN_DICE and all(rival < best for rival in rivals):
                yield source, targets[target]


def _sample(pairs: Iterable[tuple[str, str]]) -> list[tuple[_Words, _Words]]:
    sample, word_pairs = [], 0
    for source, target in pairs:
        if max(len(source), len(target)) <= _MAX_CHARACTERS:
            sources, targets = _words(source), _words(target)
            sample.append((sources, targets))
            word_pairs += len(sources) * len(targets) + 1
            if word_pairs > _MAX_WORD_PAIRS:
                break
    return sample


def _words(line: str) -> _Words:
    words = WORD.findall(line)
    return {w.casefold(): w for w in words if len(w) >= _MIN_LETTERS and not w.isdigit()}
