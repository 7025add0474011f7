"""`compare --output`: the data for page.html, which needs no other file and no network."""

import base64
import hashlib
import unicodedata
from collections.abc import Sequence
from functools import partial
from html import escape
from importlib.resources import files
from itertools import groupby

import jinja2
import regex
from rapidfuzz.distance import Indel
from sacrebleu.metrics import CHRF

from nmt.checkpoints.progress import merit
from nmt.corpus import placeholder_syntax as syntax
from nmt.corpus.languages import is_right_to_left, language_of, script_of
from nmt.corpus.pairs import Pair
from nmt.evaluation.comparing import Record, System
from nmt.evaluation.scorers import PERCENTAGES, Judge
from nmt.evaluation.scoring import EvalSet
from nmt.tokens.markup.terms import WORD

Piece = tuple[str, bool]  # a text, and whether it is a placeholder
_SIGNIFICANCE_LEVEL = 0.05
_MIN_POINTS = 0.5  # of 100; on a large set, a difference that nobody would notice is significant
_MIN_SENTENCES = 6  # five all favour one system by chance once in 16 times
_TITLES = {"bleu": "BLEU", "chrf": "chrF", "chrf++": "chrF++", "ter": "TER"}  # of scores in points
_TITLES |= {"placeholders": "Placeholders kept", "terms": "Terms used"}
_PIECE = regex.compile(rf"{WORD.pattern}|\s")
# Joiners are a part of the spelling in Persian, Sinhala and emoji.
_INVISIBLE = regex.compile(r"(?![ \n]|(?<=\P{ASCII})[\u200c\u200d])[\p{Cc}\p{Cf}\p{Co}\p{Z}]")


def page(
    systems: Sequence[System], test: EvalSet, set_name: str, records: Sequence[Record], judge: Judge
) -> bytes:
    script = files(__package__).joinpath("page.js").read_text("utf-8")
    template = files(__package__).joinpath("page.html").read_text("utf-8")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(score=_score, revealed=_revealed)
    metrics = {k: _TITLES.get(k, k.upper()) for k in records[0] if f"{k}_interval" in records[0]}
    html = environment.from_string(template).render(
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        set_name=set_name,
        verdict=partial(_verdict, systems, records, metrics),
        records=records,
        metrics=metrics,
        percentages=PERCENTAGES,
        source=_language(test.data.source_language or "", [pair.source for pair in test.pairs]),
        target=_language(test.data.target_language or "", [pair.target for pair in test.pairs]),
        rows=[
            _row(pair, [s.texts[n] for s in systems], judge) for n, pair in enumerate(test.pairs)
        ],
    )
    return html.encode(errors="replace")


def _score(value: float, metric: str, sign: str = "") -> str:
    digits = 1 if metric in _TITLES else 3
    while round(value, digits) in (0, 100) and round(value, 6) not in (0, 100):
        digits += 1  # one fault in 5,000 is not 100%, and no loss is -0.0
    return f"{value:{sign if round(value, digits) else ''}z.{digits}f}"


def _verdict(
    systems: Sequence[System], records: Sequence[Record], metrics: dict, one: int, other: int
) -> str:
    (own, texts), (base, base_texts) = systems[one], systems[other]
    changed = sum(a != b for a, b in zip(texts, base_texts, strict=True))
    if changed < _MIN_SENTENCES:
        return f"{own} differs from {base} in {changed} of the sentences: too few to rank them."
    better, worse, slight = list[str](), list[str](), list[str]()
    for name, title in metrics.items():
        gap = records[one][name] - records[other][name]
        points = abs(gap) if name in _TITLES else 100 * abs(gap)
        matters = points >= _MIN_POINTS or name in PERCENTAGES  # those count faults
        changes = better if merit(records[one], name) > merit(records[other], name) else worse
        if records[one][f"{name}_p_values"][other] < _SIGNIFICANCE_LEVEL:
            (changes if matters else slight).append(f"{title} {_score(gap, name, '+')}")
    gains, losses = ", ".join(better), ", ".join(worse)
    if gains and losses:
        return f"{own} is partly better than {base} ({gains}), and partly worse ({losses})."
    if gains or losses:
        return f"{own} is {'better' if gains else 'worse'} than {base} ({gains or losses})."
    if slight:
        return f"{own} differs from {base} too little to matter ({', '.join(slight)})."
    return f"{own} does not differ from {base} by more than chance, in any score."


def _language(spelling: str, lines: Sequence[str]) -> dict[str, str]:
    """HTML's `lang` and `dir`. Without a language that we know, the letters tell the direction."""
    kinds = list(map(unicodedata.bidirectional, "".join(lines)))
    looks_rtl = kinds.count("R") + kinds.count("AL") > kinds.count("L") / 4  # codes are Latin
    is_rtl = is_right_to_left(spelling) if script_of(spelling) else looks_rtl
    return {"lang": str(language_of(spelling) or ""), "dir": "rtl" if is_rtl else "ltr"}


def _row(pair: Pair, texts: Sequence[str], judge: Judge) -> dict:
    patterns, chrf = judge.markup.patterns or (), CHRF()
    source, reference, *pieces = (_pieces(text, patterns) for text in (*pair[:2], *texts))
    outputs = [
        {
            "runs": _runs(own, pieces),
            "chrf": chrf.sentence_score(text, [pair.target]).score,
            "broken": syntax.faults(pair.source, text, patterns),
            "missed": judge.markup.missed_terms(pair.source, text),
        }
        for text, own in zip(texts, pieces, strict=True)
    ]
    return {"source": _runs(source), "reference": _runs(reference), "outputs": outputs}


def _pieces(text: str, patterns: Sequence[str]) -> list[Piece]:
    """Whole words and placeholders, since a mark inside a word would part its letters in Arabic."""
    codes, texts = syntax.split(text, syntax.find(text, patterns))
    pieces = [(word, False) for word in _PIECE.findall(texts[0])]
    for code, after in zip(codes, texts[1:], strict=True):
        pieces += [(code, True), *((word, False) for word in _PIECE.findall(after))]
    return pieces


def _runs(pieces: list[Piece], systems: Sequence[list[Piece]] = ()) -> list[tuple]:
    """The text in runs, each with whether it is code, and with the systems that lack it."""
    edits = (Indel.editops(pieces, other) for other in systems)
    deleted = [{edit.src_pos for edit in own if edit.tag == "delete"} for own in edits]
    lacking = [[n for n, own in enumerate(deleted) if place in own] for place in range(len(pieces))]
    groups = groupby(range(len(pieces)), key=lambda place: (pieces[place][1], lacking[place]))
    return [("".join(pieces[place][0] for place in places), *key) for key, places in groups]


def _revealed(text: str) -> str:
    """HTML for the text, with each invisible character in a box that has its code point."""
    box = '<span data-code="{:04X}" title="{}">{}</span>'.format
    return _INVISIBLE.sub(lambda c: box(ord(c[0]), unicodedata.name(c[0], ""), c[0]), escape(text))
