"""Hides a line's placeholders behind markers, and puts them back into its translation."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import cycle

from nmt.corpus import placeholder_syntax as syntax

# For single placeholders and for pairs of tags. A line that needs more reuses them in turn.
SINGLE = [chr(code) for code in range(0xF0000, 0xF000C)]
OPENING = [chr(code) for code in range(0xF0010, 0xF0014)]
CLOSING = [chr(code) for code in range(0xF0020, 0xF0024)]
MARKERS = [*SINGLE, *OPENING, *CLOSING]
MARKER = re.compile(f"([{syntax.MARKERS}])")
# A pretrained model copies these letters, so its markers' embeddings start as theirs. It may then
# confuse a marker with its letter.
_CAPITALS = "XYZQWKVJHGFD"
LETTERS = dict(zip(SINGLE, _CAPITALS, strict=True))
_LETTER = re.compile(rf"[{_CAPITALS}]|(?<![^\W\d_])[{_CAPITALS.lower()}](?![^\W\d_])")
_WORD = re.compile(r"\w")

Items = list[str | int]  # a translation's characters, and the numbers of its placeholders


class Protected:
    """A line, split into its `placeholders` and the `texts` before, between and after them.

    With `spans`, only those are placeholders, and their syntax is not checked. What the pattern
    `carried` finds is hidden too, but the model may write more of its kind.
    """

    def __init__(
        self,
        line: str,
        patterns: Sequence[str] = (),
        spans: Sequence[syntax.Span] | None = None,
        carried: str | None = None,
    ) -> None:
        self.line, self.patterns, self._carried = line, patterns, carried
        self._checks_syntax = spans is None
        self.spans = syntax.find_also(line, patterns, carried) if spans is None else spans
        self.placeholders, self.texts = syntax.split(line, self.spans)
        # A marker whose letter is in the line is not used, and is read as that letter.
        letters = {letter.upper(): letter for letter in _LETTER.findall(" ".join(self.texts))}
        free = [marker for marker in SINGLE if LETTERS[marker] not in letters] or SINGLE[-1:]
        self._as_letters = {ord(m): letters[LETTERS[m]] for m in SINGLE if m not in free}
        self.markers = _assign_markers(self.placeholders, free)

    @classmethod
    def shared_with(cls, source: str, target: str, patterns: Sequence[str]) -> "Protected":
        """For training. A placeholder that the translator changed or dropped stays text."""
        own, in_target = cls(source, patterns), Counter(cls(target, patterns).placeholders)
        in_source, found = Counter(own.placeholders), zip(own.spans, own.placeholders, strict=True)
        return cls(source, patterns, [span for span, p in found if in_source[p] == in_target[p]])

    @property
    def masked(self) -> str:
        return syntax.woven(self.texts, self.markers)

    def masked_translation(self, translation: str) -> str:
        """The translation, with the line's markers for the placeholders that it shares."""
        spans = syntax.find_also(translation, self.patterns, self._carried)
        placeholders, texts = syntax.split(translation, spans)
        numbers = _Numbers(self.placeholders)
        numbered = ((text, numbers.take(text)) for text in placeholders)
        return syntax.woven(texts, [text if n is None else self.markers[n] for text, n in numbered])

    def restored(self, output: str) -> str:
        """Whatever the model wrote, the result has each placeholder once, in a valid order."""
        items = self._parse(output)
        for number in sorted(set(range(len(self.spans))).difference(items)):
            self._insert(items, number)
        self._put_in_order(items)
        for is_spaced in (False, True):  # a URL, for one, would swallow a word that touches it
            text = self._join(items, is_spaced)
            if not self._checks_syntax or syntax.is_intact(self.line, text, self.patterns):
                return text
        return self.line

    def _parse(self, output: str) -> Items:
        """Drops repeated and invented placeholders, and characters that would break the format."""
        forbidden: set[str] = set()
        if self._checks_syntax:
            forbidden = syntax.forbidden_characters(self.placeholders, self.texts)
        by_marker, by_text = _Numbers(self.markers), _Numbers(self.placeholders)
        parts = MARKER.split(output.translate(self._as_letters))
        marked = [by_marker.take(marker) for marker in parts[1::2]]
        taken = set(marked)

        items: Items = []
        for part, next_number in zip(parts[::2], [*marked, None], strict=True):
            # The model may spell a placeholder out, in place of its marker.
            spans = syntax.find(part, self.patterns) if self._checks_syntax else []
            spelled_out, texts = syntax.split(part, spans)
            for text, spelled in zip(texts, [*spelled_out, ""], strict=True):
                items.extend(character for character in text if character not in forbidden)
                if (number := by_text.take(spelled, skip=taken)) is not None:
                    items.append(number)
                elif not (spelled in self.placeholders or syntax.is_invented(spelled, self.texts)):
                    items.extend(spelled)
            if next_number is not None:
                items.append(next_number)
        return items

    def _insert(self, items: Items, number: int) -> None:
        """Puts a missing placeholder beside the neighbour or the line's end that it touches in the
        source. Failing that, it goes about as far into the line as it is in the source."""
        before, after = self.texts[number], self.texts[number + 1]
        is_first, is_last = number == 0, number + 1 == len(self.spans)
        if not _WORD.search(before) and (is_first or number - 1 in items):
            place = 0 if is_first else items.index(number - 1) + 1
            place += _common_punctuation(before, items[place:])
        elif not _WORD.search(after) and (is_last or number + 1 in items):
            place = len(items) if is_last else items.index(number + 1)
            place -= _common_punctuation(after[::-1], items[:place][::-1])
        elif not _WORD.search("".join(self.texts[number + 1 :])):
            place = len(items)
        else:
            share = len("".join(self.texts[: number + 1])) / len("".join(self.texts))
            gaps = [index for index, item in enumerate(items) if item == " "] + [len(items)]
            place = min(gaps, key=lambda index: abs(index - share * len(items)))
            if place < len(items) and before.endswith(" "):
                place += 1
        left, right = " " if before.endswith(" ") else "", " " if after.startswith(" ") else ""
        items[place:place] = [*left, number, *right]

    def _put_in_order(self, items: Items) -> None:
        """Sorts the positional placeholders among their places, and if need be the tags too."""
        texts = self.placeholders
        positional = {n for n, text in enumerate(texts) if syntax.is_by_position(text)}
        tags = {n for n, text in enumerate(texts) if syntax.tag_of(text)}
        for to_sort in (positional, positional | tags):
            if syntax.is_in_order(texts, [texts[item] for item in items if isinstance(item, int)]):
                return
            places = [place for place, item in enumerate(items) if item in to_sort]
            for place, number in zip(places, sorted(to_sort), strict=True):
                items[place] = number

    def _join(self, items: Items, is_spaced: bool) -> str:
        """With `is_spaced`, each placeholder gets the spaces that it has in the source."""
        parts: list[str] = []
        for item in items:
            if isinstance(item, str):
                parts.append(item)
                continue
            if is_spaced and self.texts[item][-1:] in ("", " "):
                parts.append(" ")
            parts.append(self.placeholders[item])
            if is_spaced and self.texts[item + 1][:1] in ("", " "):
                parts.append(" ")
        if not any("  " in text for text in self.texts):  # so any double space comes from mending
            with_previous = zip(parts, ["", *parts], strict=False)
            parts = [part for part, previous in with_previous if not part == previous == " "]
        return "".join(parts).strip(" ")


class _Numbers:
    """Hands out the indices at which each key occurs in a list, first to last, each once."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._left: dict[str, list[int]] = {}
        for number, key in reversed(list(enumerate(keys))):
            self._left.setdefault(key, []).append(number)

    def take(self, key: str, skip: Collection[int | None] = ()) -> int | None:
        while left := self._left.get(key):
            if (number := left.pop()) not in skip:
                return number
        return None


def _assign_markers(placeholders: Sequence[str], singles: Sequence[str]) -> list[str]:
    tag_pairs, _ = syntax.pair_tags(placeholders)
    markers = dict(zip((opening for opening, _ in tag_pairs), cycle(OPENING)))
    markers.update(zip((closing for _, closing in tag_pairs), cycle(CLOSING)))
    others = [number for number in range(len(placeholders)) if number not in markers]
    markers.update(zip(others, cycle(singles)))
    return [markers[number] for number in range(len(placeholders))]


def _common_punctuation(text: str, items: Items) -> int:
    """How many quotes, stops and spaces both begin with. Any two punctuation marks match."""
    for index, (character, item) in enumerate(zip(text, items, strict=False)):
        if isinstance(item, int) or item.isalnum() or item.isspace() != character.isspace():
            return index
    return min(len(text), len(items))
