"""Tells what cleaning does: as rates for `check`, and as the files of `nmt-main clean`."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nmt.config.data import DataConfig
from nmt.console import warn
from nmt.corpus.cleaning.cleaned_text import CleanedText
from nmt.corpus.cleaning.cleaned_text import cleaned as as_cleaned
from nmt.corpus.cleaning.faults import UNRELATED
from nmt.corpus.dropped import describe_dropped
from nmt.corpus.pairs import ParallelText
from nmt.files import new_folder

_HARMFUL_SHARE = 0.01  # a corpus that people checked loses about half as much
_ENOUGH_TO_RELATE = 1000
# JSON allows these as they are, but some programs end a line at them.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


class Rates(NamedTuple):
    text: str
    is_harmful: bool  # training would see many bad pairs


def rates(text: ParallelText, data: DataConfig | None = None) -> Rates:
    """Of what `data.clean` drops, or would drop."""
    is_on = isinstance(text, CleanedText)
    cleaned = as_cleaned(text, data)
    tally = cleaned.tally if is_on else cleaned.estimate()
    reasons, repaired = tally.in_words(cleaned.rules), tally.repaired(cleaned.rules)

    def percent(count: int) -> str:
        return f"{100 * count / max(tally.pairs, 1):.2f}%" if count else "0%"

    dropped = sum(reasons.values())
    line = f"{text}: data.clean{' drops' if is_on else ': true would drop'} {percent(dropped)}"
    line += f" of {'a sample of ' * (tally.pairs < tally.corpus_size)}{tally.pairs:,} pairs"
    if reasons:
        line += f" ({', '.join(f'{percent(count)} {why}' for why, count in reasons.items())})"
    if repaired:
        line += f", and repair{'s' * is_on} mojibake in {percent(repaired)}"
    if dropped:
        line += "; `nmt-main clean` lists them"
    if tally.blind_spot:
        line += f"; {tally.blind_spot}"
    noisy = dropped + repaired - tally.reasons(cleaned.rules).get("empty", 0)
    is_hopeless = tally.blind_spot == UNRELATED and tally.pairs >= _ENOUGH_TO_RELATE
    return Rates(line, is_hopeless or not is_on and noisy > _HARMFUL_SHARE * tally.pairs)


def write_lists(texts: Sequence[CleanedText], folder: Path) -> dict[str, Any]:
    """Writes `kept.jsonl` and `dropped.jsonl`, and returns their counts."""
    reasons, pairs, repaired = Counter[str](), 0, 0
    for text in texts:
        reasons.update(text.tally.reasons(text.rules))
        pairs, repaired = pairs + text.tally.pairs, repaired + text.tally.repaired(text.rules)
        if text.tally.blind_spot:
            warn(f"{text}: {text.tally.blind_spot}")
    with (
        new_folder(folder) as partial,
        open(partial / "kept.jsonl", "w", encoding="utf-8") as kept,
        open(partial / "dropped.jsonl", "w", encoding="utf-8") as dropped,
    ):
        for text in texts:
            for number, (_, pair, reason) in enumerate(text.judged(), 1):
                line = {"pair": number, "source": pair.source, "target": pair.target}
                line |= {"reason": reason} if reason else {}
                line |= {"corpus": str(text)} if len(texts) > 1 else {}
                line |= {"weight": pair.weight} if text.files.weights else {}
                content = json.dumps(line, ensure_ascii=False).translate(_LINE_BREAKS)
                print(content, file=dropped if reason else kept)
    counts = {"pairs": pairs, "kept": pairs - reasons.total(), "dropped": reasons.total()}
    unread = sum((text.original.left_out for text in texts), Counter[str]())
    if unread:
        warn(f"in neither list, since they make no pair: {describe_dropped(unread)}")
    return counts | {"repaired": repaired, "reasons": dict(reasons.most_common())}
