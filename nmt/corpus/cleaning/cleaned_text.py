"""A corpus without its bad pairs."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nmt.cache import Cache
from nmt.config.data import Cleaning, DataConfig
from nmt.console import warn
from nmt.corpus.cleaning.faults import FAULTS, Tally, verdict
from nmt.corpus.cleaning.judge import repaired
from nmt.corpus.cleaning.survey import FAULTS_FILE, TALLY_FILE, survey, survey_sample
from nmt.corpus.pairs import Pair, ParallelText
from nmt.corpus.selection import LooseTextSet
from nmt.errors import UserError
from nmt.files import sha256

_VERSION = 1  # raise it when a rule would judge a pair otherwise
_BLOCK = 2**16


class Judged(NamedTuple):
    read: Pair
    pair: Pair  # after any repair
    reason: str | None  # to drop it


@dataclass(frozen=True)
class CleanedText(ParallelText):
    """Iterating gives the pairs that are kept. The cache has every pair's faults, for any rules."""

    def __iter__(self) -> Iterator[Pair]:
        return (pair for _, pair in self.outcomes() if pair)

    def outcomes(self) -> Iterator[tuple[Pair, Pair | None]]:
        self._warn()
        return ((read, None if reason else pair) for read, pair, reason in self.judged())

    def judged(self) -> Iterator[Judged]:
        """Every pair of the files."""
        rules, codes = self.rules, _read_faults(self._folder / FAULTS_FILE)
        for pair in self.original:
            if (faults := next(codes, None)) is None:
                raise UserError(f"{self}: grew while it was read; start again")
            reason, is_repaired = verdict(faults, rules)
            yield Judged(pair, repaired(pair) if is_repaired else pair, reason)

    @property
    def rules(self) -> Cleaning:
        return self.config.clean or Cleaning()

    @property
    def left_out(self) -> Counter[str]:
        return self.original.left_out + Counter(self.tally.in_words(self.rules))

    @cached_property
    def identity(self) -> list[object]:
        """It has the outcome, so a resumed run or another worker notices any other."""
        outcome = sha256(self._folder / FAULTS_FILE)
        return [self.original.identity, outcome, self.rules.model_dump()]

    @cached_property
    def tally(self) -> Tally:
        return Tally.from_bytes((self._folder / TALLY_FILE).read_bytes())

    def estimate(self) -> Tally:
        """The tally of a sample, which is the whole of a small corpus."""

        def make() -> bytes:
            return survey_sample(self.original, self._validation).to_bytes()

        return Tally.from_bytes(Cache(self.config.cache_dir).value("noise", self._key, make))

    @cached_property
    def original(self) -> ParallelText:
        return ParallelText(self.files, self.config, self.name, self.section)

    @cached_property
    def _validation(self) -> LooseTextSet:
        data = self.section or self.config
        sets = (ParallelText(files, data.for_eval_set(n)) for n, files in data.eval_texts.items())
        return LooseTextSet(pair.source for pair in chain(*sets))

    @property
    def _key(self) -> list[object]:
        return [_VERSION, self.original.identity, sorted(self._validation)]

    @cached_property
    def _folder(self) -> Path:
        return Cache(self.config.cache_dir).folder(
            "faults", self._key, lambda folder: survey(self.original, self._validation, folder)
        )

    def _warn(self) -> None:
        tally, reasons = self.tally, self.tally.reasons(self.rules)
        if reasons and (dropped := sum(reasons.values())) > tally.pairs / 4:
            counts = ", ".join(f"{reason}: {count:,}" for reason, count in reasons.items())
            message = (
                f"{self}: data.clean drops {dropped:,} of the {tally.pairs:,} pairs ({counts}); "
                "`nmt-main clean` lists them, and `clean: {RULE: false}` turns a rule off"
            )
            if dropped == tally.pairs:
                raise UserError(message)
            warn(message)


def cleaned(text: ParallelText, data: DataConfig | None = None) -> CleanedText:
    if isinstance(text, CleanedText):
        return text
    return CleanedText(text.files, text.config, text.name, data or text.section)


def uncleaned(text: ParallelText) -> ParallelText:
    return text.original if isinstance(text, CleanedText) else text


def _read_faults(path: Path) -> Iterator[int]:
    with open(path, "rb") as file:
        while len(block := np.fromfile(file, FAULTS, _BLOCK)):
            yield from block.tolist()
