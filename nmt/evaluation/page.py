"""`compare --output`: the data for page.html, which needs no other file and no network."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from importlib.resources import files
from itertools import groupby

import jinja2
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


def page(
    systems: Sequence[System], pairs: Sequence[Pair], records: Sequence[Record], judge: Judge
) -> bytes:
    script = files(__package__).joinpath("page.js").read_text("utf-8")
    template = files(__package__).joinpath("page.html").read_text("utf-8")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["score"] = _score
    first, *others = records
    metrics = {key: _TITLES.get(key, key) for key in first if f"{key}_interval" in first}
    html = environment.from_string(template).render(
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        verdicts=[_verdict(first, other, metrics) for other in others],
        records=records,
        metrics=metrics,
        percentages=PERCENTAGES,
        # The largest gain comes first, even where no script runs.
        rows=sorted(_rows(systems, pairs, judge), key=lambda row: -row["gains"][1]),
    )
    return html.encode(errors="replace")


def _score(value: float, metric: str, sign: str = "") -> str:
    digits = 1 if metric in ("bleu", "chrf", "chrf++", "ter", *PERCENTAGES) else 3
    return f"{value:{sign}.{digits}f}"


def _verdict(first: Record, other: Record, metrics: dict[str, str]) -> str:
    better, worse = list[str](), list[str]()
    for name, title in metrics.items():
        if other[f"{name}_p"] < _SIGNIFICANCE_LEVEL:
            changes = better if merit(other, name) > merit(first, name) else worse
            changes.append(f"{title} {_score(other[name] - first[name], name, '+')}")
    gains, losses = ", ".join(better), ", ".join(worse)
    own, base = other["system"], first["system"]
    if gains and losses:
        return f"{own} is partly better than {base} ({gains}), and partly worse ({losses})."
    if gains or losses:
        return f"{own} is {'better' if gains else 'worse'} than {base} ({gains or losses})."
    return f"{own} does not differ from {base} by more than chance, in any score."


def _rows(systems: Sequence[System], pairs: Sequence[Pair], judge: Judge) -> Iterator[dict]:
    """`gains`, `broken`, `missed` and `runs` have an item for each system."""
    chrf = CHRF()
    for index, pair in enumerate(pairs):
        texts = [system.texts[index] for system in systems]
        scores = [chrf.sentence_score(text, [pair.target]).score for text in texts]
        first, *others = texts
        yield {
            "line": index + 1,
            "pair": pair,
            "gains": [round(score - scores[0], 1) + 0.0 for score in scores],  # never -0.0
            "broken": [judge.breaks_placeholders(pair.source, text) for text in texts],
            "missed": [judge.markup.missed_terms(pair.source, text) for text in texts],
            "changed": len(set(texts)) > 1,
            "runs": [_runs(first, others), *(_runs(text, [first]) for text in others)],
        }


def _runs(text: str, others: Sequence[str]) -> list[tuple[str, bool]]:
    """The text in runs, each with whether one of the others lacks it. Runs are whole words, since
    a mark inside one would part its letters in Arabic."""
    pieces = _PIECE.findall(text)
    edits = (edit for other in others for edit in Indel.editops(pieces, _PIECE.findall(other)))
    own = {edit.src_pos for edit in edits if edit.tag == "delete"}
    groups = groupby(range(len(pieces)), key=lambda place: place in own)
    return [("".join(pieces[place] for place in places), is_own) for is_own, places in groups]
