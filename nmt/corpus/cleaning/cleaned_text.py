"""A corpus without its bad pairs."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nmt.cache import Cache
from nmt.config.corpora import Cleaning
from nmt.config.data import DataConfig
from nmt.console import warn
from nmt.corpus.cleaning.detector import repaired
from nmt.corpus.cleaning.faults import FAULTS_DTYPE, Tally, verdict
from nmt.corpus.cleaning.scan import FAULTS_FILE, TALLY_FILE, scan_corpus, scan_sample
from nmt.corpus.pairs import Pair, ParallelText
from nmt.corpus.selection import LooseTextSet
from nmt.errors import UserError
from nmt.files import sha256

_VERSION = 1  # raise it when a rule would judge a pair otherwise
_BLOCK = 2**16


class CheckedPair(NamedTuple):
    original: Pair
    repaired: Pair
    reason: str | None  # the rule that drops it


@dataclass(frozen=True)
class CleanedText(ParallelText):
    """Iterating gives the pairs that are kept. The cache has every pair's faults, for any rules."""

    eval_texts: tuple[ParallelText, ...] = field(kw_only=True)  # for the rule `validation`

    def __iter__(self) -> Iterator[Pair]:
        return (pair for _, pair in self.outcomes() if pair)

    def outcomes(self) -> Iterator[tuple[Pair, Pair | None]]:
        self._warn_of_heavy_losses()
        return (
            (checked.original, None if checked.reason else checked.repaired)
            for checked in self.checked_pairs()
        )

    def checked_pairs(self) -> Iterator[CheckedPair]:
        """Yields every pair of the files, kept or not."""
        rules = self.rules
        all_faults = _read_faults(self._folder / FAULTS_FILE)
        for pair in self.original:
            faults = next(all_faults, None)
            if faults is None:
                raise UserError(f"{self}: grew while it was read; start again")
            reason, is_repaired = verdict(faults, rules)
            yield CheckedPair(pair, repaired(pair) if is_repaired else pair, reason)

    @property
    def rules(self) -> Cleaning:
        return self.config.clean or Cleaning()

    @property
    def left_out(self) -> Counter[str]:
        return self.original.left_out + Counter(self.tally.in_words(self.rules))

    @cached_property
    def identity(self) -> list[object]:
        """Includes the faults found, so that a resumed run or another worker notices a change."""
        outcome = sha256(self._folder / FAULTS_FILE)
        return [self.original.identity, outcome, self.rules.model_dump()]

    @cached_property
    def tally(self) -> Tally:
        return Tally.from_bytes((self._folder / TALLY_FILE).read_bytes())

    def estimate(self) -> Tally:
        """Returns the tally of a sample. A small corpus is its own sample."""

        def make() -> bytes:
            return scan_sample(self.original, self._validation_sources).to_bytes()

        return Tally.from_bytes(Cache(self.config.cache_dir).value("noise", self._key, make))

    @cached_property
    def original(self) -> ParallelText:
        return ParallelText(self.files, self.config, self.name)

    @cached_property
    def _validation_sources(self) -> LooseTextSet:
        return LooseTextSet(pair.source for pair in chain(*self.eval_texts))

    @property
    def _key(self) -> list[object]:
        return [_VERSION, self.original.identity, sorted(self._validation_sources)]

    @cached_property
    def _folder(self) -> Path:
        return Cache(self.config.cache_dir).folder(
            "faults",
            self._key,
            lambda folder: scan_corpus(self.original, self._validation_sources, folder),
        )

    def _warn_of_heavy_losses(self) -> None:
        tally, reasons = self.tally, self.tally.reasons(self.rules)
        dropped = sum(reasons.values())
        if dropped > tally.pairs / 4:
            counts = ", ".join(f"{reason}: {count:,}" for reason, count in reasons.items())
            message = (
                f"{self}: data.clean drops {dropped:,} of the {tally.pairs:,} pairs ({counts}); "
                "`nmt-main clean` lists them, and `clean: {RULE: false}` turns a rule off"
            )
            if dropped == tally.pairs:
                raise UserError(message)
            warn(message)


def cleaned(text: ParallelText, data: DataConfig) -> CleanedText:
    """`data` is the run's whole section, without the languages and columns of this corpus."""
    if isinstance(text, CleanedText):
        return text
    eval_texts = tuple(
        ParallelText(files, data.for_eval_set(name)) for name, files in data.eval_texts.items()
    )
    return CleanedText(text.files, text.config, text.name, eval_texts=eval_texts)


def uncleaned(text: ParallelText) -> ParallelText:
    return text.original if isinstance(text, CleanedText) else text


def _read_faults(path: Path) -> Iterator[int]:
    with open(path, "rb") as file:
        while len(block := np.fromfile(file, FAULTS_DTYPE, _BLOCK)):
            yield from block.tolist()
