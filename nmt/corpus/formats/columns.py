"""Chooses the source and the target among named columns."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from nmt.corpus.dropped import FOREIGN
from nmt.corpus.formats.labels import SOURCE, TARGET, label_of
from nmt.corpus.formats.reading import OtherLanguages, Reading, Texts
from nmt.corpus.languages import Direction
from nmt.errors import UserError

NUMBER = re.compile(r"[-+]?\d[\d.,:/ -]*(?:[eE][-+]?\d+)?%?")
_LISTED = 30


class Header(NamedTuple):
    place: str
    names: Sequence[str]
    texts: Collection[int]  # the columns that hold text, not numbers or nothing
    is_ordered: bool = True  # by a person, who puts the source first
    is_certain: bool = True  # or it may be a pair that looks like a header

    def listed(self) -> str:
        names = [repr(name[:40]) for name in self.names if name]
        return ", ".join(names[:_LISTED]) + ", ..." * (len(names) > _LISTED)

    def unclear(self, fault: str) -> UserError:
        return UserError(
            f"{self.place}: {fault}; its columns are {self.listed()}. Choose two with "
            "data.source_language and data.target_language, or data.columns: [SOURCE, TARGET]"
        )


def choose(header: Header, reading: Reading) -> list[int]:
    """The source's and the target's column, then those that give each row's languages, if any."""
    labels = [label_of(name) for name in header.names]
    chosen = _given(header, reading) if reading.columns else _found(header, reading)
    source, target = (labels[index] if index < len(labels) else label_of("") for index in chosen)
    if source.is_surely_language and target.is_surely_language:
        if reading.step(header.place, source.language, target.language) < 0:
            raise header.unclear("data.columns goes against the language keys")
    by_row = {label.side: index for index, label in enumerate(labels) if label.names_language}
    if source.side in by_row and target.side in by_row and {source.side, target.side} == {0, 1}:
        chosen += [by_row[source.side], by_row[target.side]]
    return chosen


def pairs_of(rows: Iterable[Sequence[str]], place: str, reading: Reading) -> Texts:
    """From the cells of the columns that `choose` gave."""
    foreign, is_used = set[str](), False
    for source, target, *languages in rows:
        if step := reading.step(place, *languages) if languages else 1:
            is_used = True
            yield (source, target) if step > 0 else (target, source)
        else:
            reading.left_out[FOREIGN] += 1
            if len(foreign) < _LISTED:
                foreign.add(" to ".join(languages))
    if foreign and not is_used:
        raise reading.other_languages(place, ", ".join(sorted(foreign)))


def named(name: str, names: Sequence[str]) -> list[int]:
    """The columns that an entry of `data.columns` means: to the letter, or else loosely."""
    for spell in (str, str.casefold, lambda text: text.casefold().rpartition(".")[2]):
        if found := [index for index, own in enumerate(names) if spell(own) == spell(name)]:
            return found
    return Direction(name).closest(SOURCE, [label_of(own).language for own in names])


def _given(header: Header, reading: Reading) -> list[int]:
    chosen = []
    for column in reading.columns:
        found = [column - 1] if isinstance(column, int) else named(column, header.names)
        if len(found) != 1:
            raise header.unclear(f"{'several columns are' if found else 'no column is'} {column!r}")
        chosen += found
    if chosen[0] == chosen[1]:
        raise header.unclear("data.columns names one column twice")
    return chosen


def by_language(header: Header, direction: Direction) -> list[list[int]]:
    """The candidates for each side."""
    labels = enumerate(map(label_of, header.names))
    # A spelling that is no language counts only where the config has the very same.
    own = {language.casefold().replace("_", "-") for language in direction if language}
    offered = [
        label.spelling
        if index in header.texts and (label.language or label.spelling.casefold() in own)
        else None
        for index, label in labels
    ]
    found = [direction.closest(side, offered) for side in (SOURCE, TARGET)]
    if found[SOURCE] == found[TARGET]:  # one language on both sides
        return [[], []]
    return found


def by_side(header: Header) -> list[list[int]]:
    """The candidates for each side, going by words such as `source`."""
    found = []
    for side in (SOURCE, TARGET):
        doubts = {
            index: (bool(label.spelling), label.doubt)
            for index, label in enumerate(map(label_of, header.names))
            if label.side == side and not label.names_language and index in header.texts
        }
        found.append([index for index in doubts if doubts[index] == min(doubts.values())])
    return found


def _found(header: Header, reading: Reading) -> list[int]:
    """By language, or else by a word such as `source`, or else as the only ones left."""
    direction, labels = reading.direction, [label_of(name) for name in header.names]
    languages = [index for index in header.texts if labels[index].is_surely_language]
    spoken, sided = by_language(header, direction), by_side(header)
    if len(languages) > 1 and not all(sided):
        sided = [[], []]  # beside two languages, `source` is where a sentence came from
    elif not all(spoken) and all(sided) and any(labels[i].is_generic for i in header.texts):
        if labels[sided[TARGET][0]].doubt > 2:  # source, text, translation
            raise header.unclear("two columns may be the source")
    taken = {*spoken[SOURCE], *spoken[TARGET]}
    found = [spoken[side] or [i for i in sided[side] if i not in taken] for side in (0, 1)]
    for name, candidates in zip(("source", "target"), found, strict=True):
        if len(candidates) > 1:
            raise header.unclear(f"{len(candidates)} columns may be the {name}")
    if len(languages) > 1 and any(direction[side] and not found[side] for side in (0, 1)):
        raise _other_languages(header, direction)
    chosen = _completed(header, found, languages if len(languages) > 1 else header.texts)
    if any(direction[s] and not spoken[s] and chosen[s] in languages for s in (SOURCE, TARGET)):
        raise _other_languages(header, direction)
    if not all(found) and chosen[SOURCE] > chosen[TARGET] and not header.is_certain:
        raise header.unclear("it is not clear whether this row is a header")
    return chosen


def _completed(header: Header, found: list[list[int]], pool: Collection[int]) -> list[int]:
    """A side that no name gives is the one column that is left."""
    labels = {index: label_of(header.names[index]) for index in pool if [index] not in found}
    spare = [index for index, label in labels.items() if not label.is_aside]
    if not header.is_ordered:  # then no warning tells of the guess, so it must be a safe one
        safe = all(labels[i].is_generic or labels[i].is_surely_language for i in spare)
        spare = spare if safe and any(found) else []
    if not all(found) and len(spare) != found.count([]):
        raise header.unclear("it is not clear which columns are the source and the target")
    return [(candidates or [spare.pop(0)])[0] for candidates in found]


def _other_languages(header: Header, direction: Direction) -> OtherLanguages:
    return OtherLanguages(str(header.unclear(f"it does not have {direction}")))
