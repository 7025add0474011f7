"""Random samples of a corpus. Its start will not do, since many are sorted or begin with terms."""

import json
import random
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from nmt.cache import Cache
from nmt.corpus.pairs import Pair, ParallelText

_PAIRS = 20_000
_CHARACTERS = 1000  # of each side, which bounds the memory and the weight of a freak line

Item = TypeVar("Item")


class Sample(NamedTuple):
    pairs: list[Pair]
    corpus_size: int


def sample_of(text: ParallelText) -> Sample:
    """It is cached, and the same for every seed."""

    def draw() -> bytes:
        sides = ((pair.source[:_CHARACTERS], pair.target[:_CHARACTERS]) for pair in text)
        return json.dumps(reservoir_sample(sides, _PAIRS)).encode()

    pairs, size = json.loads(Cache(text.config.cache_dir).value("sample", text.identity, draw))
    return Sample([Pair(*sides) for sides in pairs], size)


def reservoir_sample(items: Iterable[Item], most: int) -> tuple[list[Item], int]:
    """Returns up to `most` of the items, each as likely as any other, and how many there were."""
    sample: list[Item] = []
    chance, count = random.Random(0), 0
    for count, item in enumerate(items, 1):
        if count <= most:
            sample.append(item)
        elif (place := int(chance.random() * count)) < most:
            sample[place] = item
    return sample, count
