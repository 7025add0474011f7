"""Tells what cleaning does: as rates for `check`, and as the files of `nmt-main clean`."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nmt.config.data import DataConfig
from nmt.console import warn
from nmt.corpus.cleaning.cleaned_text import CleanedText, cleaned
from nmt.corpus.cleaning.faults import UNRELATED
from nmt.corpus.dropped import describe_dropped
from nmt.corpus.pairs import ParallelText
from nmt.files import new_folder

_HARMFUL_SHARE = 0.01  # a corpus that people checked loses about half as much
_ENOUGH_TO_RELATE = 1000  # pairs; from so many on, unrelated sides are a fault of the corpus
# JSON allows these as they are, but some programs end a line at them.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


class Rates(NamedTuple):
    text: str
    is_harmful: bool  # training would see many bad pairs


def rates(text: ParallelText, data: DataConfig) -> Rates:
    """Describes what `data.clean` drops, or would drop. `data` is the run's whole section."""
    is_on = isinstance(text, CleanedText)
    checked = cleaned(text, data)
    tally = checked.tally if is_on else checked.estimate()
    reasons, repaired = tally.in_words(checked.rules), tally.repaired(checked.rules)

    def percent(count: int) -> str:
        return f"{100 * count / max(tally.pairs, 1):.2f}%" if count else "0%"

    drops, repairs = (" drops", "repairs") if is_on else (": true would drop", "repair")
    sample = "a sample of " if tally.pairs < tally.corpus_size else ""
    dropped = sum(reasons.values())
    line = f"{text}: data.clean{drops} {percent(dropped)} of {sample}{tally.pairs:,} pairs"
    if reasons:
        line += f" ({', '.join(f'{percent(count)} {why}' for why, count in reasons.items())})"
    if repaired:
        line += f", and {repairs} mojibake in {percent(repaired)}"
    if dropped:
        line += "; `nmt-main clean` lists them"
    if tally.blind_spot:
        line += f"; {tally.blind_spot}"
    noisy = dropped + repaired - tally.reasons(checked.rules).get("empty", 0)
    is_noisy = not is_on and noisy > _HARMFUL_SHARE * tally.pairs
    is_unrelated = tally.blind_spot == UNRELATED and tally.pairs >= _ENOUGH_TO_RELATE
    return Rates(line, is_noisy or is_unrelated)


def write_lists(texts: Sequence[CleanedText], folder: Path) -> dict[str, Any]:
    """Writes `kept.jsonl` and `dropped.jsonl`, and returns their counts."""
    reasons, pairs, repaired = Counter[str](), 0, 0
    for text in texts:
        reasons.update(text.tally.reasons(text.rules))
        pairs += text.tally.pairs
        repaired += text.tally.repaired(text.rules)
        if text.tally.blind_spot:
            warn(f"{text}: {text.tally.blind_spot}")
    with (
        new_folder(folder) as partial,
        open(partial / "kept.jsonl", "w", encoding="utf-8") as kept,
        open(partial / "dropped.jsonl", "w", encoding="utf-8") as dropped,
    ):
        for text in texts:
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
    counts = {"pairs": pairs, "kept": pairs - reasons.total(), "dropped": reasons.total()}
    unread = sum((text.original.left_out for text in texts), Counter[str]())
    if unread:
        warn(f"in neither list, since they make no pair: {describe_dropped(unread)}")
    return counts | {"repaired": repaired, "reasons": dict(reasons.most_common())}
