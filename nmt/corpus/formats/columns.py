"""Chooses the source and the target among named columns."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from nmt.corpus.dropped import FOREIGN
from nmt.corpus.formats.labels import label_of
from nmt.corpus.formats.reading import OtherLanguages, Reading, Texts
from nmt.corpus.languages import SOURCE, TARGET, Direction, Orientation
from nmt.errors import UserError

NUMBER = re.compile(r"[-+]?\d[\d.,:/ -]*(?:[eE][-+]?\d+)?%?")
_LISTED = 30


class Header(NamedTuple):
    """The names of a table's columns, or of a record's fields."""

    place: str
    names: Sequence[str]
    texts: Collection[int]  # the columns that hold text, not numbers or nothing
    is_ordered: bool = True  # a person chose the order, and would put the source first
    is_certain: bool = True  # false if it may be a pair that looks like a header

    def listed(self) -> str:
        names = [repr(name[:40]) for name in self.names if name]
        if len(names) > _LISTED:
            names[_LISTED:] = ["..."]
        return ", ".join(names)

    def unclear(self, fault: str) -> UserError:
        return UserError(
            f"{self.place}: {fault}; its columns are {self.listed()}. Choose two with "
            "data.source_language and data.target_language, or data.columns: [SOURCE, TARGET]"
        )


def choose(header: Header, reading: Reading) -> list[int]:
    """Returns the source's and the target's column, then any two that give a row's languages."""
    labels = [label_of(name) for name in header.names]
    chosen = _from_config(header, reading) if reading.columns else _from_names(header, reading)
    source, target = (labels[index] if index < len(labels) else label_of("") for index in chosen)
    if source.is_surely_language and target.is_surely_language:
        orientation = reading.orientation(header.place, source.language, target.language)
        if orientation is Orientation.REVERSED:
            raise header.unclear("data.columns goes against the language keys")
    by_row = {label.side: index for index, label in enumerate(labels) if label.names_language}
    has_sides = {source.side, target.side} == {SOURCE, TARGET}
    if has_sides and SOURCE in by_row and TARGET in by_row:
        chosen += [by_row[source.side], by_row[target.side]]
    return chosen


def pairs_of(rows: Iterable[Sequence[str]], place: str, reading: Reading) -> Texts:
    """Yields the pairs of rows that hold the cells of the columns that `choose` gave."""
    foreign, is_used = set[str](), False
    for source, target, *languages in rows:
        if not languages:
            yield source, target
        elif orientation := reading.orientation(place, *languages):
            is_used = True
            yield orientation.apply(source, target)
        else:
            reading.left_out[FOREIGN] += 1
            if len(foreign) < _LISTED:
                foreign.add(" to ".join(languages))
    if foreign and not is_used:
        raise reading.other_languages(place, ", ".join(sorted(foreign)))


def named(name: str, names: Sequence[str]) -> list[int]:
    """Returns the columns with this name: exactly, in any case, nested, or as a language."""
    for spell in (str, str.casefold, lambda text: text.casefold().rpartition(".")[2]):
        found = [index for index, own in enumerate(names) if spell(own) == spell(name)]
        if found:
            return found
    return Direction(name).closest(SOURCE, [label_of(own).language for own in names])


def _from_config(header: Header, reading: Reading) -> list[int]:
    chosen = []
    for column in reading.columns:
        found = [column - 1] if isinstance(column, int) else named(column, header.names)
        if len(found) != 1:
            fault = "several columns are" if found else "no column is"
            raise header.unclear(f"{fault} {column!r}")
        chosen += found
    if chosen[0] == chosen[1]:
        raise header.unclear("data.columns names one column twice")
    return chosen


def by_language(header: Header, direction: Direction) -> list[list[int]]:
    """Returns the candidate columns for each side, going by the languages in their names."""
    # A spelling that is no language counts only where the config has the very same.
    own = {language.casefold().replace("_", "-") for language in direction if language}
    offered: list[str | None] = []
    for index, label in enumerate(map(label_of, header.names)):
        is_language = label.language or label.spelling.casefold() in own
        offered.append(label.spelling if is_language and index in header.texts else None)
    found = [direction.closest(side, offered) for side in (SOURCE, TARGET)]
    if found[SOURCE] == found[TARGET]:  # one language on both sides
        return [[], []]
    return found


def by_side(header: Header) -> list[list[int]]:
    """Returns the candidate columns for each side, going by words such as `source`."""
    found = []
    for side in (SOURCE, TARGET):
        doubts = {
            index: (bool(label.spelling), label.doubt)
            for index, label in enumerate(map(label_of, header.names))
            if label.side == side and not label.names_language and index in header.texts
        }
        found.append([index for index in doubts if doubts[index] == min(doubts.values())])
    return found


def _from_names(header: Header, reading: Reading) -> list[int]:
    """Chooses by language, or else by a word such as `source`, or else the only columns left."""
    direction, labels = reading.direction, [label_of(name) for name in header.names]
    languages = [index for index in header.texts if labels[index].is_surely_language]
    of_language, of_side = by_language(header, direction), by_side(header)
    if len(languages) > 1 and not all(of_side):
        of_side = [[], []]  # beside two languages, `source` is where a sentence came from
    elif not all(of_language) and all(of_side) and any(labels[i].is_generic for i in header.texts):
        if labels[of_side[TARGET][0]].doubt > 2:  # source, text, translation
            raise header.unclear("two columns may be the source")
    taken = {*of_language[SOURCE], *of_language[TARGET]}
    found = [
        of_language[side] or [i for i in of_side[side] if i not in taken]
        for side in (SOURCE, TARGET)
    ]
    for name, candidates in zip(("source", "target"), found, strict=True):
        if len(candidates) > 1:
            raise header.unclear(f"{len(candidates)} columns may be the {name}")
    if len(languages) > 1 and any(direction[side] and not found[side] for side in (SOURCE, TARGET)):
        raise _other_languages(header, direction)
    chosen = _completed(header, found, languages if len(languages) > 1 else header.texts)
    if any(
        direction[s] and not of_language[s] and chosen[s] in languages for s in (SOURCE, TARGET)
    ):
        raise _other_languages(header, direction)
    if not all(found) and chosen[SOURCE] > chosen[TARGET] and not header.is_certain:
        raise header.unclear("it is not clear whether this row is a header")
    return chosen


def _completed(header: Header, found: list[list[int]], pool: Collection[int]) -> list[int]:
    """Gives a side that has no candidate the one column of `pool` that is left."""
    labels = {index: label_of(header.names[index]) for index in pool if [index] not in found}
    spare = [index for index, label in labels.items() if not label.is_metadata]
    if not header.is_ordered:  # then no warning tells of the guess, so it must be a safe one
        safe = all(labels[i].is_generic or labels[i].is_surely_language for i in spare)
        spare = spare if safe and any(found) else []
    if not all(found) and len(spare) != found.count([]):
        raise header.unclear("it is not clear which columns are the source and the target")
    return [(candidates or [spare.pop(0)])[0] for candidates in found]


def _other_languages(header: Header, direction: Direction) -> OtherLanguages:
    return OtherLanguages(str(header.unclear(f"it does not have {direction}")))
