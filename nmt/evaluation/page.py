"""`compare --output`: one page for a reviewer, which needs no other file and no network.

This module gathers what is shown, page.html lays it out, and page.js sorts and filters the rows.
"""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from importlib.resources import files
from itertools import groupby
from typing import NamedTuple

import regex
from rapidfuzz.distance import Indel
from sacrebleu.metrics import CHRF

from nmt.checkpoints.progress import merit
from nmt.corpus.pairs import Pair
from nmt.evaluation.comparing import Record, System
from nmt.evaluation.scorers import PERCENTAGES, Judge
from nmt.tokens.markup.terms import WORD

_SIGNIFICANCE_LEVEL = 0.05
_TITLES = {"bleu": "BLEU", "chrf": "chrF", "chrf++": "chrF++", "ter": "TER", "wer": "WER"}
_TITLES |= {"placeholders": "Placeholders kept", "terms": "Terms used"}
_PIECE = regex.compile(rf"{WORD.pattern}|\s+")


class _Metric(NamedTuple):
    name: str
    title: str
    digits: int
    unit: str

    @classmethod
    def named(cls, name: str) -> "_Metric":
        digits = 1 if name in ("bleu", "chrf", "chrf++", "ter", *PERCENTAGES) else 3
        return cls(name, _TITLES.get(name, name), digits, "%" if name in PERCENTAGES else "")

    def format(self, value: float, sign: str = "") -> str:
        return f"{value:{sign}.{self.digits}f}"


class _Output(NamedTuple):
    """One system's translation of one line."""

    runs: list[tuple[str, bool]]  # its text in parts, each with whether it differs
    gain: float  # in chrF, over the first system
    is_broken: bool
    missed_terms: list[str]


class _Row(NamedTuple):
    line: int
    pair: Pair
    outputs: list[_Output]
    gains: list[float]
    filters: list[str]  # the names of the check boxes that keep the row


def page(
    systems: Sequence[System], pairs: Sequence[Pair], records: Sequence[Record], judge: Judge
) -> bytes:
    import jinja2

    script = files(__package__).joinpath("page.js").read_text("utf-8")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    first, *others = records
    metrics = [_Metric.named(key) for key in first if f"{key}_interval" in first]
    html = environment.get_template("page.html").render(
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        verdicts=[_verdict(first, other, metrics) for other in others],
        records=records,
        metrics=metrics,
        signatures=[text for key, text in first.items() if key.endswith("_signature")],
        # The largest gain comes first, even where no script runs.
        rows=sorted(_rows(systems, pairs, judge), key=lambda row: -row.gains[1]),
    )
    return html.encode(errors="replace")


def _verdict(first: Record, other: Record, metrics: Sequence[_Metric]) -> str:
    better: list[str] = []
    worse: list[str] = []
    for metric in metrics:
        name = metric.name
        if other[f"{name}_p"] < _SIGNIFICANCE_LEVEL:
            changes = better if merit(other, name) > merit(first, name) else worse
            changes.append(f"{metric.title} {metric.format(other[name] - first[name], '+')}")
    gains, losses = ", ".join(better), ", ".join(worse)
    own, base = other["system"], first["system"]
    if gains and losses:
        return f"{own} is partly better than {base} ({gains}), and partly worse ({losses})."
    if gains or losses:
        return f"{own} is {'better' if gains else 'worse'} than {base} ({gains or losses})."
    return f"{own} does not differ from {base} by more than chance, in any score."


def _rows(systems: Sequence[System], pairs: Sequence[Pair], judge: Judge) -> Iterator[_Row]:
    chrf = CHRF()
    for index, pair in enumerate(pairs):
        texts = [system.texts[index] for system in systems]
        scores = [chrf.sentence_score(text, [pair.target]).score for text in texts]
        gains = [round(score - scores[0], 1) + 0.0 for score in scores]  # never -0.0
        outputs = [
            _Output(
                _runs(text, texts[1:] if number == 0 else texts[:1]),
                gains[number],
                judge.breaks_placeholders(pair.source, text),
                judge.markup.missed_terms(pair.source, text),
            )
            for number, text in enumerate(texts)
        ]
        applies = {
            "broken": any(output.is_broken for output in outputs),
            "missed": any(output.missed_terms for output in outputs),
            "changed": len(set(texts)) > 1,
        }
        yield _Row(index + 1, pair, outputs, gains, [name for name in applies if applies[name]])


def _runs(text: str, others: Sequence[str]) -> list[tuple[str, bool]]:
    """Splits only between words, since a mark inside one would part its letters in Arabic."""
    pieces = _PIECE.findall(text)
    differs = [False] * len(pieces)
    for other in others:
        for edit in Indel.editops(pieces, _PIECE.findall(other)):
            if edit.tag == "delete":
                differs[edit.src_pos] = True
    groups = groupby(range(len(pieces)), key=differs.__getitem__)
    return [("".join(pieces[place] for place in places), is_own) for is_own, places in groups]
