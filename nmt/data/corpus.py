"""A tokenised corpus in the cache, memory-mapped."""

import json
import mmap
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from nmt.data.batch import Example

TOKENS_FILE, INDEX_FILE, STATS_FILE = "tokens.bin", "index.bin", "stats.json"
# A pair's source and target lie one after the other in the tokens file, from `start`.
INDEX = np.dtype([("start", "<i8"), ("source", "<u2"), ("target", "<u2"), ("weight", "<f4")])
_READS_BETWEEN_RELEASES = 32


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
        if self.stats.pairs:
            self._maps = [_map(folder / file) for file in (TOKENS_FILE, INDEX_FILE)]
            self._tokens = np.frombuffer(self._maps[0], self.stats.token_type)
            self._index = np.frombuffer(self._maps[1], INDEX)

    def __len__(self) -> int:
        return self.stats.pairs

    def examples(self, indices: np.ndarray) -> list[Example]:
        examples = []
        for first in range(0, len(indices), _READS_BETWEEN_RELEASES):
            entries = self._index[indices[first : first + _READS_BETWEEN_RELEASES]]
            for start, source, target, weight in entries.tolist():
                ids = self._tokens[start : start + source + target + 1].tolist()
                examples.append(Example(ids[:source], ids[source:], weight))
            # The kernel keeps these pages cached, but they stop counting as our memory.
            for mapping in self._maps:
                mapping.madvise(mmap.MADV_DONTNEED)
        return examples


def _map(path: Path) -> mmap.mmap:
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
