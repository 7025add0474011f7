"""OpenNMT-tf's `wer`, `prf` and `rouge`, with its numbers: fractions, over words between spaces."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence

from nmt.config.schema import METRICS_BY_SCORER

Lines = Sequence[str]
Tallies = dict[str, list[tuple[float, float]]]  # for each metric, each sentence's sum and count

_NULL_TAGS = {"O", "X", "null", "Null", "NULL"}  # `prf` was made for taggers


def word_error_rate(outputs: Lines, references: Lines) -> Tallies:
    """The mean of the sentences' rates."""
    from rapidfuzz.distance import Levenshtein

    rates = (
        Levenshtein.distance(output.split(), words) / len(words) if words else 1.0
        for output, words in zip(outputs, map(str.split, references), strict=True)
    )
    return {"wer": [(rate, 1) for rate in rates]}


def precision_and_recall(outputs: Lines, references: Lines) -> Tallies:
    """A word is right if the reference has it in the same place."""
    found, wanted = ([line.strip().split(" ") for line in lines] for lines in (outputs, references))
    counts = Counter(word for words in found for word in words if word not in _NULL_TAGS)
    tallies: Tallies = {name: [] for name in METRICS_BY_SCORER["prf"]}
    for words, references_words in zip(found, wanted, strict=True):
        both = zip(words, references_words, strict=False)
        right = sum(word == reference and word in counts for word, reference in both)
        # As in OpenNMT-tf, recall leaves out the words that are in no output at all.
        given, sought = (sum(word in counts for word in side) for side in (words, references_words))
        tallies["precision"].append((right, given))
        tallies["recall"].append((right, sought))
        tallies["fmeasure"].append((2 * right, given + sought))
    return tallies


def rouge(outputs: Lines, references: Lines) -> Tallies:
    """The mean of the sentences' F-scores. A line of nothing but full stops scores 0."""
    from rouge import Rouge

    pairs = list(zip(outputs, references, strict=True))
    limit, longest = sys.getrecursionlimit(), max((len(a + b) for a, b in pairs), default=0)
    sys.setrecursionlimit(limit + longest)  # it goes one call deeper for each word
    try:
        scores = [  # the library refuses a side that has nothing but full stops
            Rouge().get_scores(*pair)[0] if all(side.strip(".") for side in pair) else None
            for pair in pairs
        ]
    finally:
        sys.setrecursionlimit(limit)
    return {
        name: [(score[name]["f"] if score else 0, 1) for score in scores]
        for name in METRICS_BY_SCORER["rouge"]
    }


WORD_SCORERS: dict[str, Callable[[Lines, Lines], Tallies]] = {
    "wer": word_error_rate,
    "prf": precision_and_recall,
    "rouge": rouge,
}
