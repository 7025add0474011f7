"""Finds repeated pairs and picks held-out ones by hash, without keeping the corpus in memory."""

import hashlib
import heapq
import json
import shutil
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from nmt.cache import Cache
from nmt.corpus.pairs import Pair, ParallelText
from nmt.errors import UserError

_PARTITIONS = 128
_RECORD = np.dtype([("hash", "<u8"), ("number", "<i8")])


def text_hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def pair_hash(pair: Pair) -> int:
    """64 bits that depend on the two sides, and not on the weight."""
    return text_hash(f"{pair.source}\n{pair.target}")


class LooseTextSet(Collection[str]):
    """A set of sentences that ignores letter case and spacing."""

    def __init__(self, sentences: Iterable[str]) -> None:
        self._folded = set(map(self._fold, sentences)) - {""}

    def __contains__(self, sentence: object) -> bool:
        return bool(self._folded) and self._fold(str(sentence)) in self._folded

    def __iter__(self) -> Iterator[str]:
        return iter(self._folded)

    def __len__(self) -> int:
        return len(self._folded)

    @staticmethod
    def _fold(sentence: str) -> str:
        return "".join(unicodedata.normalize("NFKC", sentence).casefold().split())


class RepeatFinder:
    """Spreads hashes over files, so that equal ones meet in a part small enough to sort."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.count = 0
        scratch.mkdir()

    def add(self, hashes: np.ndarray) -> None:
        """`hashes` is uint64 [pairs]."""
        records = np.empty(len(hashes), _RECORD)
        records["hash"], records["number"] = hashes, self.count + np.arange(len(hashes))
        self.count += len(hashes)
        parts = hashes % _PARTITIONS
        for part in np.unique(parts):
            with open(self.scratch / str(part), "ab") as file:
                file.write(records[parts == part].tobytes())

    def finish(self) -> np.ndarray:
        """Returns uint8 [ceil(count / 8)]: a bit for each hash, set if an earlier one was equal."""
        bits = np.zeros(-(-self.count // 8), np.uint8)
        for path in self.scratch.iterdir():
            records = np.fromfile(path, _RECORD)
            _, firsts = np.unique(records["hash"], return_index=True)
            repeats = np.delete(records["number"], firsts)
            np.bitwise_or.at(bits, repeats // 8, (1 << repeats % 8).astype(np.uint8))
        shutil.rmtree(self.scratch)
        return bits


def hold_out(texts: Sequence[ParallelText], count: int, cache: Cache) -> list[Pair]:
    """Returns the pairs whose sources hash lowest: a random choice that no reordering changes."""

    def choose() -> bytes:
        heap: list[tuple[int, str, str]] = []
        chosen: set[str] = set()
        for source, target, _ in chain(*texts):
            if source and target and source not in chosen:
                chosen.add(source)
                heapq.heappush(heap, (-text_hash(source), source, target))
                if len(heap) > count + 1:  # the spare one proves that something is left
                    _, highest, _ = heapq.heappop(heap)
                    chosen.remove(highest)
        if len(heap) <= count:
            raise UserError(
                f"data.hold_out: {count:,} would leave nothing of the {len(heap):,} different "
                "sentences to train on; lower it"
            )
        return json.dumps([(source, target) for _, source, target in sorted(heap)[1:]]).encode()

    key = [count, [text.identity for text in texts]]
    return [Pair(*pair) for pair in json.loads(cache.value("held-out", key, choose))]
