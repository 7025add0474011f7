"""A tokenised corpus in the cache, memory-mapped.

It takes 2 bytes for each token, or 4 if a vocabulary has over 65,536 pieces, and 16 for each pair.
"""

import json
import mmap
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from nmt.batching.batch import Example
from nmt.batching.spans import INDEX, Spans

TOKENS_FILE, INDEX_FILE, STATS_FILE = "tokens.bin", "index.bin", "stats.json"
LINKS_FILE = "links.json"  # only in a corpus that has alignments
_BLOCK = 2**21  # bytes; the most that the kernel maps for one read
_BLOCKS_BETWEEN_RELEASES = 16


@dataclass
class Stats:
    """Target lengths count what the model predicts: the end token, but not the start token."""

    token_type: str
    pairs: int = 0
    source_tokens: int = 0
    target_tokens: int = 0
    longest_source: int = 0
    longest_target: int = 0
    dropped: dict[str, int] = field(default_factory=dict)  # by reason


class Corpus:
    def __init__(self, folder: Path, name: str) -> None:
        self.name, self.identity = name, folder.name
        self.stats = Stats(**json.loads((folder / STATS_FILE).read_text()))
        links = folder / LINKS_FILE
        self.link_counts: dict[str, int] = json.loads(links.read_text()) if links.exists() else {}
        if self.stats.pairs:
            self.tokens = MappedArray(folder / TOKENS_FILE, np.dtype(self.stats.token_type))
            self.index = MappedArray(folder / INDEX_FILE, INDEX)

    def __len__(self) -> int:
        return self.stats.pairs

    def pairs(self, indices: np.ndarray) -> Spans:
        return Spans(self.index.take(indices), self.tokens.take)

    def examples(self, indices: np.ndarray) -> list[Example]:
        return self.pairs(indices).examples()


class MappedArray:
    """An array in a file. The kernel keeps its pages cached, but they do not stay our memory."""

    def __init__(self, path: Path, dtype: np.dtype) -> None:
        with open(path, "rb") as file:
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._array = np.frombuffer(self._map, dtype)

    def take(self, places: np.ndarray) -> np.ndarray:
        if len(self._map) <= _BLOCK or not len(places):
            return self._array.take(places)
        # In the file's order, so that no page is mapped twice.
        order, found = np.argsort(places), np.empty(len(places), self._array.dtype)
        blocks = places[order] // (_BLOCK // self._array.itemsize)
        cuts = np.flatnonzero(np.diff(blocks, prepend=-1))[::_BLOCKS_BETWEEN_RELEASES]
        for part in np.split(order, cuts[1:]):
            found.put(part, self._array.take(places[part]))
            self._map.madvise(mmap.MADV_DONTNEED)
        return found
