"""Chooses the source and the target among named columns."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from nmt.corpus.dropped import FOREIGN, FUZZY
from nmt.corpus.formats.reading import OtherLanguages, Reading, Texts, listed
from nmt.corpus.languages import SOURCE, TARGET, Direction, is_surely_language, language_of
from nmt.errors import UserError

_SIDES = SOURCE, TARGET
_SIDE_WORDS = (  # the earlier a word stands, the surer it is
    "source src msgid original input quelle quelltext ausgangstext origen".split(),
    "target tgt trg msgstr translation translated output reference ziel zieltext übersetzung "
    "cible traduction destino traducción".split(),
)
_TEXT_WORDS = "text texts texte texto sentence sentences sent segment string strings".split()
_TEXT_WORDS += "phrase content translations column".split()
_METADATA = "id key index note notes comment comments context status url file fuzzy".split()


class Label(NamedTuple):
    """The parsed name of a column, such as `source_text` or `German (de)`."""

    side: int | None = None
    doubt: int = 0  # about the side: its word's rank in `_SIDE_WORDS`
    spelling: str = ""  # all that is left of the name, which may be a language
    names_language: bool = False  # of each row, as `source_lang` does
    is_generic: bool = False  # as `text` and `Sentence 1` are

    @property
    def language(self) -> str | None:
        return self.spelling if language_of(self.spelling) else None

    @property
    def is_metadata(self) -> bool:
        return self.spelling.lower().rpartition("-")[2] in _METADATA and not self.is_surely_language

    @property
    def is_surely_language(self) -> bool:
        return is_surely_language(self.spelling)


@lru_cache(4096)
def label_of(name: str) -> Label:
    if len(name) > 60:
        return Label()
    name = re.sub(r"(?<=[a-z]{3})(?=[A-Z\d])", " ", name.removeprefix("translation."))
    words = re.findall(r"[^\s_.:/()\[\],-]+", name)
    side, doubt, rest = None, 0, []
    for word in words:
        sides = [index for index in _SIDES if word.lower() in _SIDE_WORDS[index]]
        if sides and side is None:
            side, doubt = sides[0], _SIDE_WORDS[sides[0]].index(word.lower())
        elif word.lower() not in _TEXT_WORDS:
            rest.append(word)
    spelling = "-".join(rest)
    if spelling.lower() in ("lang", "language", "locale"):
        return Label(side, doubt, names_language=True)
    is_numbered = spelling.isdigit() and len(words) > 1
    if side is None and words and (not rest or is_numbered):
        return Label(is_generic=True)
    if rest and not is_surely_language(spelling):  # `source_url` is no source
        return Label(spelling=spelling)
    return Label(side, doubt, spelling)


class Header(NamedTuple):
    """The names of a table's columns, or of a record's fields."""

    place: str
    names: Sequence[str]
    texts: Collection[int] = ()  # the columns that hold text, not numbers or nothing
    is_ordered: bool = True  # a person chose the order, and would put the source first
    is_certain: bool = True  # false if it may be a pair that looks like a header

    def choose(self, reading: Reading) -> list[int]:
        """Returns the source's and the target's column, then any two with a row's languages,
        then any that marks it as fuzzy, as Weblate's does."""
        chosen = [self._given(column) for column in reading.columns]
        chosen = chosen or self._inferred(reading.direction)
        if chosen[SOURCE] == chosen[TARGET]:
            raise self.unclear("one column would be both sides")
        labels = dict(enumerate(map(label_of, self.names)))
        source, target = (labels.get(index, Label()) for index in chosen)
        if source.is_surely_language and target.is_surely_language:
            orientation = reading.orient(self.place, source.language, target.language)
            if orientation and orientation.is_reversed:
                raise self.unclear("data.columns goes against the language keys")
        by_row = {label.side: index for index, label in labels.items() if label.names_language}
        if {source.side, target.side} == set(_SIDES) and SOURCE in by_row and TARGET in by_row:
            chosen += [by_row[source.side], by_row[target.side]]
        return chosen + [i for i, name in enumerate(self.names) if name.lower() == "fuzzy"][:1]

    def named(self, name: str) -> list[int]:
        """Returns the columns with this name: exactly, in any case, nested, or as a language."""
        for spell in (str, str.casefold, lambda text: text.casefold().rpartition(".")[2]):
            if found := [i for i, own in enumerate(self.names) if spell(own) == spell(name)]:
                return found
        return Direction(name).closest(SOURCE, [label_of(own).language for own in self.names])

    def by_language(self, direction: Direction) -> list[list[int]]:
        """Returns the candidate columns for each side, going by the languages in their names."""
        # A spelling that is no language counts only where the config has the very same.
        own = {language.casefold().replace("_", "-") for language in direction if language}
        offered = []
        for index, label in enumerate(map(label_of, self.names)):
            is_language = label.language or label.spelling.casefold() in own
            offered.append(label.spelling if is_language and index in self.texts else None)
        sources, targets = (direction.closest(side, offered) for side in _SIDES)
        return [[], []] if sources == targets else [sources, targets]

    def by_side(self) -> list[list[int]]:
        """Returns the candidate columns for each side, going by words such as `source`."""
        doubts: list[dict[int, tuple[bool, int]]] = [{}, {}]
        for index in self.texts:
            label = label_of(self.names[index])
            if label.side is not None and not label.names_language:
                doubts[label.side][index] = bool(label.spelling), label.doubt
        return [[i for i in own if own[i] == min(own.values())] for own in doubts]

    def unclear(self, fault: str, error_type: type[UserError] = UserError) -> UserError:
        names = listed([repr(name[:40]) for name in self.names if name], most=30)
        return error_type(
            f"{self.place}: {fault}; its columns are {names}. Choose two with "
            "data.source_language and data.target_language, or data.columns: [SOURCE, TARGET]"
        )

    def _given(self, column: int | str) -> int:
        found = [column - 1] if isinstance(column, int) else self.named(column)
        if len(found) != 1:
            raise self.unclear(f"{'several columns are' if found else 'no column is'} {column!r}")
        return found[0]

    def _inferred(self, direction: Direction) -> list[int]:
        """Chooses by language, or else by a word such as `source`, or else the columns left."""
        labels = {index: label_of(self.names[index]) for index in self.texts}
        languages = [index for index in labels if labels[index].is_surely_language]
        of_language, of_side = self.by_language(direction), self.by_side()
        if len(languages) > 1 and not all(of_side):
            of_side = [[], []]  # beside two languages, `source` is where a sentence came from
        elif not all(of_language) and all(of_side) and labels[of_side[TARGET][0]].doubt > 2:
            if any(label.is_generic for label in labels.values()):  # source, text, translation
                raise self.unclear("two columns may be the source")
        taken = of_language[SOURCE] + of_language[TARGET]
        found = [of_language[s] or [i for i in of_side[s] if i not in taken] for s in _SIDES]
        for name, candidates in zip(("source", "target"), found, strict=True):
            if len(candidates) > 1:
                raise self.unclear(f"{len(candidates)} columns may be the {name}")
        unmatched = [side for side in _SIDES if direction[side] and not of_language[side]]
        if len(languages) > 1 and not all(found[side] for side in unmatched):
            raise self.unclear(f"it does not have {direction}", OtherLanguages)

        pool = languages if len(languages) > 1 else self.texts
        spare = [i for i in pool if [i] not in found and not labels[i].is_metadata]
        # For records no warning tells of the guess, so it must be a safe one.
        is_safe = all(labels[i].is_generic or labels[i].is_surely_language for i in spare)
        may_guess = self.is_ordered or (is_safe and any(found))
        if not all(found) and not (may_guess and len(spare) == found.count([])):
            raise self.unclear("it is not clear which columns are the source and the target")
        chosen = [candidates[0] if candidates else spare.pop(0) for candidates in found]
        if any(chosen[side] in languages for side in unmatched):
            raise self.unclear(f"it does not have {direction}", OtherLanguages)
        if not all(found) and chosen[SOURCE] > chosen[TARGET] and not self.is_certain:
            raise self.unclear("it is not clear whether this row is a header")
        return chosen


def pairs_of(rows: Iterable[Sequence[str]], place: object, reading: Reading) -> Texts:
    """Yields the pairs of rows that hold the cells of the columns that `Header.choose` gave."""
    foreign, is_used = "", False
    for source, target, *languages in rows:
        if len(languages) % 2 and languages.pop().lower() in ("true", "yes", "1"):
            reading.left_out[FUZZY] += 1
        elif not languages:
            yield source, target
        elif orientation := reading.orient(place, *languages):
            is_used = True
            yield orientation.apply(source, target)
        else:
            reading.left_out[FOREIGN] += 1
            foreign = " to ".join(languages)
    if foreign and not is_used:
        raise reading.other_languages(place, foreign)
