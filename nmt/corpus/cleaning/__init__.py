"""`data.clean`: drops a corpus's bad pairs, by rules that learn from the corpus itself.

`scan` draws a sample, fits a `detector` to it, and finds every pair's faults, which are cached.
The detector's rules are in `junk`, `numbers`, `languages`, `misaligned` and `lengths`.
"""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from nmt.cache import Cache
from nmt.config.corpora import Cleaning
from nmt.config.data import DataConfig
from nmt.console import warn
from nmt.corpus.cleaning import scan
from nmt.corpus.cleaning.detector import UNRELATED, repaired, verdict
from nmt.corpus.dropped import describe_dropped
from nmt.corpus.pairs import Pair, ParallelText
from nmt.corpus.selection import LooseTextSet
from nmt.errors import UserError
from nmt.files import new_folder, sha256

_VERSION = 2  # raise it when a rule would judge a pair otherwise
_HARMFUL_SHARE = 0.01  # a corpus that people checked loses about half as much
_ENOUGH_TO_RELATE = 1000  # pairs; from so many on, unrelated sides are a fault of the corpus
# JSON allows these as they are, but some programs end a line at them.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


@dataclass(frozen=True)
class CleanedText(ParallelText):
    """Iterating gives the pairs that are kept. The cache has every pair's faults, for any rules."""

    original: ParallelText = field(kw_only=True)
    eval_texts: tuple[ParallelText, ...] = field(kw_only=True)  # for the rule `validation`

    def __iter__(self) -> Iterator[Pair]:
        return (pair for _, pair in self.outcomes() if pair)

    def outcomes(self) -> Iterator[tuple[Pair, Pair | None]]:
        total, reasons = self.tally.pairs, self.tally.reasons(self.rules)
        if reasons.total() > total / 4:
            counts = ", ".join(f"{reason}: {count:,}" for reason, count in reasons.items())
            message = (
                f"{self}: data.clean drops {reasons.total():,} of the {total:,} pairs ({counts}); "
                "`nmt-main clean` lists them, and `clean: {RULE: false}` turns a rule off"
            )
            if reasons.total() == total:
                raise UserError(message)
            warn(message)
        return ((pair, None if reason else fixed) for pair, fixed, reason in self.checked_pairs())

    def checked_pairs(self) -> Iterator[tuple[Pair, Pair, str | None]]:
        """Yields every pair of the files, its text after any repair, and any rule that drops it."""
        rules, all_faults = self.rules, scan.read_faults(self._folder)
        for pair in self.original:
            faults = next(all_faults, None)
            if faults is None:
                raise UserError(f"{self}: grew while it was read; start again")
            reason, is_repaired = verdict(faults, rules)
            yield pair, repaired(pair) if is_repaired else pair, reason

    @property
    def rules(self) -> Cleaning:
        return self.config.clean or Cleaning()

    @property
    def left_out(self) -> Counter[str]:
        return self.original.left_out + Counter(self.tally.in_words(self.rules))

    @cached_property
    def fingerprint(self) -> list[object]:
        """Includes the faults found, so that a resumed run or another worker notices a change."""
        outcome = sha256(self._folder / scan.FAULTS_FILE)
        return [self.original.fingerprint, outcome, self.rules.model_dump()]

    @cached_property
    def tally(self) -> scan.Tally:
        return scan.read_tally(self._folder)

    def estimate(self) -> scan.Tally:
        """Returns the tally of a sample. A small corpus is its own sample."""
        return scan.read_tally(self._cached_scan("sampled-faults", is_sampled=True))

    @cached_property
    def _folder(self) -> Path:
        return self._cached_scan("faults", is_sampled=False)

    def _cached_scan(self, kind: str, is_sampled: bool) -> Path:
        validation = LooseTextSet(pair.source for pair in chain(*self.eval_texts))
        key = [_VERSION, self.original.identity, sorted(validation)]
        build = partial(scan.write, self.original, validation, is_sampled)
        return Cache(self.config.cache_dir).folder(kind, key, build)


def cleaned(text: ParallelText, data: DataConfig) -> CleanedText:
    """`data` is the run's whole section, without the languages and columns of this corpus."""
    if isinstance(text, CleanedText):
        return text
    evals = (ParallelText(files, data.for_eval_set(own)) for own, files in data.eval_texts.items())
    return CleanedText(text.files, text.config, text.name, original=text, eval_texts=tuple(evals))


class Rates(NamedTuple):
    text: str
    is_harmful: bool  # training would see many bad pairs


def rates(text: ParallelText, data: DataConfig) -> Rates:
    """Describes what `data.clean` drops, or would drop. `data` is the run's whole section."""
    is_on, checked = isinstance(text, CleanedText), cleaned(text, data)
    tally = checked.tally if is_on else checked.estimate()
    reasons, repairs = tally.in_words(checked.rules), tally.repaired(checked.rules)

    def percent(count: int) -> str:
        return f"{100 * count / tally.pairs:.2f}%" if count else "0%"

    drop, repair = (" drops", "repairs") if is_on else (": true would drop", "repair")
    sample = "a sample of " if tally.pairs < tally.corpus_size else ""
    dropped = sum(reasons.values())
    line = f"{text}: data.clean{drop} {percent(dropped)} of {sample}{tally.pairs:,} pairs"
    if reasons:
        line += f" ({', '.join(f'{percent(count)} {why}' for why, count in reasons.items())})"
    if repairs:
        line += f", and {repair} mojibake in {percent(repairs)}"
    if dropped:
        line += "; `nmt-main clean` lists them"
    if tally.blind_spot:
        line += f"; {tally.blind_spot}"
    noisy = dropped + repairs - tally.reasons(checked.rules)["empty"]
    is_noisy = not is_on and noisy > _HARMFUL_SHARE * tally.pairs
    is_unrelated = tally.blind_spot == UNRELATED and tally.pairs >= _ENOUGH_TO_RELATE
    return Rates(line, is_noisy or is_unrelated)


def write_lists(texts: Sequence[CleanedText], folder: Path) -> dict[str, Any]:
    """Writes `kept.jsonl` and `dropped.jsonl`, and returns their counts."""
    reasons = sum((text.tally.reasons(text.rules) for text in texts), Counter[str]())
    with (
        new_folder(folder) as unfinished,
        open(unfinished / "kept.jsonl", "w", encoding="utf-8") as kept,
        open(unfinished / "dropped.jsonl", "w", encoding="utf-8") as dropped,
    ):
        for text in texts:
            if text.tally.blind_spot:
                warn(f"{text}: {text.tally.blind_spot}")
            for number, (_, pair, reason) in enumerate(text.checked_pairs(), 1):
                line = {"pair": number, "source": pair.source, "target": pair.target}
                if reason:
                    line["reason"] = reason
                if len(texts) > 1:
                    line["corpus"] = str(text)
                if text.files.weights:
                    line["weight"] = pair.weight
                content = json.dumps(line, ensure_ascii=False).translate(_LINE_BREAKS)
                print(content, file=dropped if reason else kept)
    if unread := sum((text.original.left_out for text in texts), Counter[str]()):
        warn(f"in neither list, since they make no pair: {describe_dropped(unread)}")
    pairs = sum(text.tally.pairs for text in texts)
    repairs = sum(text.tally.repaired(text.rules) for text in texts)
    counts = {"pairs": pairs, "kept": pairs - reasons.total(), "dropped": reasons.total()}
    return counts | {"repaired": repairs, "reasons": dict(reasons.most_common())}
