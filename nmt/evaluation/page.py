"""`compare --output`: one page for a reviewer, which needs no other file and no network."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files
from itertools import chain
from string import Template

import regex
from rapidfuzz.distance import Indel
from sacrebleu.metrics import CHRF

from nmt.checkpoints.progress import merit
from nmt.corpus.pairs import Pair
from nmt.evaluation.comparing import Record, System
from nmt.evaluation.scorers import PERCENTAGES, Judge
from nmt.tokens.markup.terms import WORD

_LEVEL = 0.05
_TITLES = {"bleu": "BLEU", "chrf": "chrF", "chrf++": "chrF++", "ter": "TER", "wer": "WER"}
_TITLES |= {"placeholders": "Placeholders kept", "terms": "Terms used"}
_PIECE = regex.compile(rf"{WORD.pattern}|\s+")


def page(
    systems: Sequence[System], pairs: Sequence[Pair], records: Sequence[Record], judge: Judge
) -> bytes:
    script, template = (
        files(__package__).joinpath(f"page.{kind}").read_text("utf-8") for kind in ("js", "html")
    )
    names = [escape(system.name) for system in systems]
    return (
        Template(template)
        .substitute(
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            verdicts="".join(f"<p>{escape(_verdict(records[0], r))}</p>" for r in records[1:]),
            scores="".join(_scores(records)),
            signatures="".join(
                f"<li>{escape(text)}</li>" for key, text in records[0].items() if "_sign" in key
            ),
            count=f"{len(pairs):,}",
            choices="".join(
                f'<option value="{n}">{names[n]}</option>' for n in range(1, len(names))
            ),
            names="".join(f"<th>{name}</th>" for name in names),
            rows="\n".join(_rows(systems, pairs, judge)),
        )
        .encode(errors="replace")
    )


def _metrics(record: Record) -> list[str]:
    return [key for key in record if f"{key}_interval" in record]


def _verdict(first: Record, other: Record) -> str:
    changes: dict[bool, list[str]] = {True: [], False: []}
    for name in _metrics(other):
        if other[f"{name}_p"] < _LEVEL:
            text = f"{_TITLES.get(name, name)} {other[name] - first[name]:+.{_digits(name)}f}"
            changes[merit(other, name) > merit(first, name)].append(text)
    gains, losses = ", ".join(changes[True]), ", ".join(changes[False])
    own, base = other["system"], first["system"]
    if gains and losses:
        return f"{own} is partly better than {base} ({gains}), and partly worse ({losses})."
    if gains or losses:
        return f"{own} is {'better' if gains else 'worse'} than {base} ({gains or losses})."
    return f"{own} does not differ from {base} by more than chance, in any score."


def _digits(name: str) -> int:
    return 1 if name in ("bleu", "chrf", "chrf++", "ter", *PERCENTAGES) else 3


def _scores(records: Sequence[Record]) -> Iterator[str]:
    names = _metrics(records[0])
    yield f"<tr><th>System</th>{''.join(f'<th>{_TITLES.get(n, n)}</th>' for n in names)}</tr>"
    for record in records:
        yield f"<tr><th>{escape(record['system'])}</th>"
        for name in names:
            score, low, high = (
                f"{value:.{_digits(name)}f}"
                for value in (record[name], *record[f"{name}_interval"])
            )
            test = f", p = {record[f'{name}_p']:.3f}" if f"{name}_p" in record else ""
            score += "%" * (name in PERCENTAGES)
            yield f"<td>{score}<small>{low} to {high}{test}</small></td>"
        yield "</tr>"


def _rows(systems: Sequence[System], pairs: Sequence[Pair], judge: Judge) -> Iterator[str]:
    """The largest gain comes first, even where no script runs."""
    chrf, rows = CHRF(), []
    for index, pair in enumerate(pairs):
        texts = [system.texts[index] for system in systems]
        scores = [chrf.sentence_score(text, [pair.target]).score for text in texts]
        gains = [round(score - scores[0], 1) + 0.0 for score in scores]
        broken = [judge.breaks_placeholders(pair.source, text) for text in texts]
        missed = [judge.markup.missed_terms(pair.source, text) for text in texts]
        cells = [_cell(escape(pair.source)), _cell(escape(pair.target))]
        for number, text in enumerate(texts):
            notes = ["Broken placeholder"] * broken[number]
            notes += [f"Missed term: <bdi>{escape(term)}</bdi>" for term in missed[number]]
            marked = _marked(text, texts[:1] if number else texts[1:], "ins" if number else "del")
            cells.append(_cell(marked, notes, f"chrF {gains[number]:+.1f}" if number else ""))
        kinds = ["broken"] * any(broken) + ["missed"] * any(missed)
        kinds += ["changed"] * (len(set(texts)) > 1)
        keys = f'class="{" ".join(kinds)}" data-line="{index + 1}" data-gains="{gains}"'
        rows.append((-gains[1], index, f"<tr {keys}><th>{index + 1}</th>{''.join(cells)}</tr>"))
    return (row for *_, row in sorted(rows))


def _cell(content: str, notes: Sequence[str] = (), gain: str = "") -> str:
    below = [f"<small>{gain}</small>"] * bool(gain) + [f"<strong>{note}</strong>" for note in notes]
    return f'<td><div dir="auto">{content}</div>{"".join(below)}</td>'


def _marked(text: str, others: Sequence[str], tag: str) -> str:
    """Whole words are marked, since a mark inside one would part its letters in Arabic."""
    pieces = _PIECE.findall(text)
    edits = chain.from_iterable(Indel.editops(pieces, _PIECE.findall(other)) for other in others)
    own = {edit.src_pos for edit in edits if edit.tag == "delete"}
    parts = (
        f"<{tag}>{escape(piece)}</{tag}>" if place in own else escape(piece)
        for place, piece in enumerate(pieces)
    )
    return "".join(parts).replace(f"</{tag}><{tag}>", "")
