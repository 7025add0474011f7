"""A tokenised corpus in the cache: written on every core in bounded memory, and memory-mapped.

It takes 2 bytes for each token, or 4 if a vocabulary has over 65,536 pieces, and 16 for each pair.
"""

import json
import mmap
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nmt.arrays import runs
from nmt.batching import pharaoh
from nmt.batching.batch import INDEX, Spans
from nmt.batching.pharaoh import LinkedPair
from nmt.cache import Cache
from nmt.console import counter, warn
from nmt.corpus.dropped import EMPTY, describe_dropped
from nmt.corpus.pairs import Pair, ParallelText
from nmt.corpus.selection import RepeatFinder, pair_hash
from nmt.errors import UserError
from nmt.runtime.machine import usable_cores
from nmt.tokens.codec import Codec
from nmt.tokens.pieces import Pieces
from nmt.tokens.storage import codec_identity

_VERSION = 1  # raise it when the same pairs and codec give other tokens
_TOKENS_FILE, _INDEX_FILE, _STATS_FILE = "tokens.bin", "index.bin", "stats.json"
_LINKS_FILE = "links.json"  # only in a corpus that has alignments
_BLOCK = 2**21  # bytes; the most that the kernel maps for one read
_BLOCKS_BETWEEN_RELEASES = 16
LONG_SOURCE = "over train.maximum_features_length"
LONG_TARGET = "over train.maximum_labels_length"
REPEATED = "repeated (data.deduplicate)"
HELD_OUT = "held out (data.hold_out)"
_BLOCK_CHARACTERS = 500_000  # that a thread tokenises at once
_INDEX_BLOCK = 2**18  # entries
_SCANNED_PAIRS = 2**14  # at a time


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
        self.stats = Stats(**json.loads((folder / _STATS_FILE).read_text()))
        links = folder / _LINKS_FILE
        self.link_counts: dict[str, int] = json.loads(links.read_text()) if links.exists() else {}
        if self.stats.pairs:
            self.tokens = MappedArray(folder / _TOKENS_FILE, np.dtype(self.stats.token_type))
            self.index = MappedArray(folder / _INDEX_FILE, INDEX)

    def __len__(self) -> int:
        return self.stats.pairs

    def pairs(self, indices: np.ndarray) -> Spans:
        return Spans(self.index.take(indices), self.tokens.take)

    def sample(self, most: int) -> Spans:
        """Evenly spaced pairs from all over the corpus. They depend on no seed."""
        count = min(most, len(self))
        return self.pairs(np.arange(count) * len(self) // count)

    def pieces(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct ids of all sources, and those of all targets."""
        sources = targets = np.zeros(0, int)
        for first in range(0, len(self), _SCANNED_PAIRS):
            pairs = self.pairs(np.arange(first, min(first + _SCANNED_PAIRS, len(self))))
            ids, lengths = pairs.ids(), pairs.sources + pairs.targets + 1
            is_source = runs(0, lengths) < pairs.sources.repeat(lengths)
            sources = np.union1d(sources, np.flatnonzero(np.bincount(ids[is_source])))
            targets = np.union1d(targets, np.flatnonzero(np.bincount(ids[~is_source])))
        return sources, targets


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


@dataclass(frozen=True)
class Filters:
    length_limits: tuple[int, int]
    deduplicate: bool
    held_out_sources: Collection[str]
    held_out_targets: Collection[str]  # which are sources the other way round


class _Block(NamedTuple):
    tokens: np.ndarray
    entries: np.ndarray
    hashes: np.ndarray
    dropped: Counter[str]
    link_counts: Counter[str]


def encode_corpus(
    text: ParallelText, codec: Codec, filters: Filters, cache: Cache, alignments: str | None
) -> Corpus:
    """Returns the tokenised corpus from the cache, where it is written first if need be."""
    key = [text.identity, codec_identity(codec), filters.length_limits, filters.deduplicate]
    key += [_VERSION, sorted(filters.held_out_sources)]
    if filters.held_out_targets:
        key.append(sorted(filters.held_out_targets))
    if alignments:
        key.append(pharaoh.identity(alignments))
    folder = cache.folder("tokens", key, lambda new: _write(new, text, codec, filters, alignments))
    corpus = Corpus(folder, str(text))
    dropped = corpus.stats.dropped
    if not corpus:
        reasons = f": {describe_dropped(dropped)}" if dropped else ", as the files are empty"
        raise UserError(f"{text}: no pair is left to train on{reasons}; fix the files or that key")
    lost = {r: dropped[r] for r in (EMPTY, LONG_SOURCE, LONG_TARGET) if r in dropped}
    share = sum(lost.values()) / (len(corpus) + sum(dropped.values()))
    if share > 0.1:
        warn(f"{text}: {share:.0%} of the pairs are dropped: {describe_dropped(lost)}")
    if alignments:
        pharaoh.check_counts(alignments, corpus.link_counts)
    return corpus


def _write(
    folder: Path, text: ParallelText, codec: Codec, filters: Filters, alignments: str | None
) -> None:
    token_type = "<u2" if max(codec.source.size, codec.target.size) <= 2**16 else "<i4"
    dropped, link_counts, written = Counter[str](), Counter[str](), 0
    blocks = _blocks(pharaoh.linked_pairs(text, alignments) if alignments else text)
    sentences = ((pair.source, pair.target) for pair in text)
    rewrite = codec.markup.pair_rewriter(sentences, copies=isinstance(codec.source, Pieces))
    repeats = RepeatFinder(folder / "hashes")
    unfiltered = folder / "unfiltered"
    with (
        open(folder / _TOKENS_FILE, "wb") as tokens,
        open(unfiltered, "wb") as index,
        counter(f"Tokenising {text}") as add,
    ):
        for block in _in_parallel(lambda pairs: _encode(pairs, codec, filters, rewrite), blocks):
            block.entries["start"] += written
            tokens.write(block.tokens.astype(token_type).tobytes())
            index.write(block.entries.tobytes())
            repeats.add(block.hashes)
            written += len(block.tokens)
            dropped += block.dropped
            link_counts += block.link_counts
            add(len(block.entries) + block.dropped.total())
    stats = Stats(token_type)
    dropped += text.left_out
    repeated = _finish_index(unfiltered, folder / _INDEX_FILE, repeats.finish(), stats)
    dropped += {REPEATED: repeated}
    stats.dropped = dict(sorted(dropped.items()))
    (folder / _STATS_FILE).write_text(json.dumps(asdict(stats)))
    if alignments:
        (folder / _LINKS_FILE).write_text(json.dumps(link_counts))


def _blocks(pairs: Iterable[Pair | LinkedPair]) -> Iterator[list[Pair | LinkedPair]]:
    block, size = [], 0
    for pair in pairs:
        block.append(pair)
        size += len(pair.source) + len(pair.target) + 20
        if size > _BLOCK_CHARACTERS:
            yield block
            block, size = [], 0
    if block:
        yield block


def _in_parallel(function: Callable[[Any], _Block], items: Iterable[Any]) -> Iterator[_Block]:
    """`map` on threads, reading only a little ahead. The tokenizers release the GIL."""
    threads = usable_cores()
    with ThreadPoolExecutor(threads) as pool:
        running = deque[Future[_Block]]()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def _encode(
    pairs: list[Pair | LinkedPair],
    codec: Codec,
    filters: Filters,
    rewrite: Callable[[str, str], tuple[str, str]],
) -> _Block:
    shown = [rewrite(pair.source, pair.target) for pair in pairs]
    sources = codec.source.encode([source for source, _ in shown])
    targets = codec.target.encode([target for _, target in shown])
    tokens: list[int] = []
    entries, hashes, dropped = [], [], Counter[str]()
    links = pharaoh.LinkEncoder(codec)
    source_limit, target_limit = filters.length_limits
    for pair, source, target in zip(pairs, sources, targets, strict=True):
        if not source or not target:
            dropped[EMPTY] += 1
        elif pair.source in filters.held_out_sources or pair.target in filters.held_out_targets:
            dropped[HELD_OUT] += 1
        elif len(source) > source_limit:
            dropped[LONG_SOURCE] += 1
        elif len(target) > target_limit:
            dropped[LONG_TARGET] += 1
        else:
            stored = links.encode(pair, source, target) if isinstance(pair, LinkedPair) else []
            source, target = codec.frame_source(source), codec.frame_target(target)
            entries.append((len(tokens), len(source), len(target) - 1, pair.weight))
            tokens += source + target + stored
            if filters.deduplicate:
                hashes.append(pair_hash(Pair(pair.source, pair.target)))
    arrays = np.array(tokens, np.int32), np.array(entries, INDEX), np.array(hashes, np.uint64)
    return _Block(*arrays, dropped, links.counts)


def _finish_index(unfiltered: Path, final: Path, repeat_bits: np.ndarray, stats: Stats) -> int:
    """Copies the index without the repeats, and fills in `stats`. Returns how many it left out."""
    seen = 0
    with open(unfiltered, "rb") as source, open(final, "wb") as target:
        while len(entries := np.fromfile(source, INDEX, _INDEX_BLOCK)):
            bits = repeat_bits[seen // 8 : (seen + _INDEX_BLOCK) // 8]
            seen += len(entries)
            if len(bits):
                entries = entries[np.unpackbits(bits, count=len(entries), bitorder="little") == 0]
            target.write(entries.tobytes())
            stats.pairs += len(entries)
            stats.source_tokens += int(entries["source"].sum())
            stats.target_tokens += int(entries["target"].sum())
            stats.longest_source = int(entries["source"].max(initial=stats.longest_source))
            stats.longest_target = int(entries["target"].max(initial=stats.longest_target))
    unfiltered.unlink()
    return seen - stats.pairs
