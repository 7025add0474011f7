"""Hides a line's placeholders behind markers, and puts them back into its translation."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial

from nmt.corpus import placeholder_syntax

# A line that needs more uses them again, in order.
SINGLE, OPENING, CLOSING = (
    [chr(0xF0000 + index) for index in range(*span)] for span in ((0, 12), (16, 20), (32, 36))
)
MARKERS = [*SINGLE, *OPENING, *CLOSING]
# A trained model copies these letters, so its markers start as them, and it may confuse the two.
_CAPITALS = "XYZQWKVJHGFD"
LETTERS = dict(zip(SINGLE, _CAPITALS, strict=True))
_LETTER = re.compile(rf"[{_CAPITALS}]|(?<![^\W\d_])[{_CAPITALS.lower()}](?![^\W\d_])")
_MARKER = re.compile(f"([{placeholder_syntax.MARKERS}])")
_WORD = re.compile(r"\w")

Items = list[str | int]  # a translation's characters, and the numbers of its placeholders


class Protected:
    """With `spans`, only those are taken for placeholders.

    What the pattern `carried` finds is hidden too, but the model may write more of its kind.
    """

    def __init__(
        self,
        line: str,
        patterns: Sequence[str] = (),
        spans: Sequence[placeholder_syntax.Span] | None = None,
        carried: str | None = None,
    ) -> None:
        self.line, self.patterns, self._finds = line, patterns, spans is None
        self._hidden_in = partial(placeholder_syntax.find_also, patterns=patterns, between=carried)
        self.spans = self._hidden_in(line) if spans is None else spans
        self.placeholders, self.texts = placeholder_syntax.split(line, self.spans)
        # A marker whose letter is in the line is not used, and is read as that letter.
        letters = {letter.upper(): letter for letter in _LETTER.findall(" ".join(self.texts))}
        free = [marker for marker in SINGLE if LETTERS[marker] not in letters] or SINGLE[-1:]
        self._as_letters = {ord(m): letters[LETTERS[m]] for m in SINGLE if m not in free}
        self.markers = _markers(self.placeholders, free)

    @classmethod
    def shared_with(cls, source: str, target: str, patterns: Sequence[str]) -> "Protected":
        """For training. A placeholder that the translator changed or dropped stays text."""
        own, other = cls(source, patterns), Counter(cls(target, patterns).placeholders)
        counts = Counter(own.placeholders)
        pairs = zip(own.spans, own.placeholders, strict=True)
        return cls(source, patterns, [span for span, text in pairs if counts[text] == other[text]])

    @property
    def masked(self) -> str:
        return placeholder_syntax.woven(self.texts, self.markers)

    def masked_translation(self, translation: str) -> str:
        found, texts = placeholder_syntax.split(translation, self._hidden_in(translation))
        numbers = _Numbers(self.placeholders)
        taken = ((text, numbers.take(text)) for text in found)
        return placeholder_syntax.woven(
            texts, [text if n is None else self.markers[n] for text, n in taken]
        )

    def restored(self, output: str) -> str:
        """Whatever the model wrote, the result has each placeholder once, in a valid order."""
        items = self._read(output)
        for number in sorted(set(range(len(self.spans))).difference(items)):
            self._insert(items, number)
        self._put_in_order(items)
        for is_spaced in (False, True):  # a URL, for one, would swallow a word that touches it
            text = self._written(items, is_spaced)
            if not self._finds or placeholder_syntax.is_intact(self.line, text, self.patterns):
                return text
        return self.line

    def _read(self, output: str) -> Items:
        """Without repeats, nor placeholders that the model made up."""
        items: Items = []
        by_marker, by_text = _Numbers(self.markers), _Numbers(self.placeholders)
        forbidden = placeholder_syntax.forbidden_characters(self.placeholders, self.texts)
        forbidden = forbidden if self._finds else set()
        parts = _MARKER.split(output.translate(self._as_letters))
        marked = [by_marker.take(marker) for marker in parts[1::2]]
        taken = set(marked)
        for part, number in zip(parts[::2], [*marked, None], strict=True):
            spans = placeholder_syntax.find(part, self.patterns) if self._finds else []
            spelled, texts = placeholder_syntax.split(part, spans)
            for text, placeholder in zip(texts, [*spelled, ""], strict=True):
                items += (character for character in text if character not in forbidden)
                if (own := by_text.take(placeholder, taken)) is not None:
                    items.append(own)
                elif placeholder not in self.placeholders:
                    items += (
                        ""
                        if placeholder_syntax.is_invented(placeholder, self.texts)
                        else placeholder
                    )
            items += [] if number is None else [number]
        return items

    def _insert(self, items: Items, number: int) -> None:
        """Beside what it touches in the source, or else as far into the line as it is there."""
        before, after = self.texts[number : number + 2]
        if not _WORD.search(before) and (not number or number - 1 in items):
            place = items.index(number - 1) + 1 if number else 0
            place += _common_length(before, items[place:])
        elif not _WORD.search(after) and (number + 1 == len(self.spans) or number + 1 in items):
            place = items.index(number + 1) if number + 1 in items else len(items)
            place -= _common_length(after[::-1], items[:place][::-1])
        else:
            share = len("".join(self.texts[: number + 1])) / len("".join(self.texts))
            gaps = [index for index, item in enumerate(items) if item == " "] + [len(items)]
            if not _WORD.search("".join(self.texts[number + 1 :])):
                gaps = [len(items)]
            place = min(gaps, key=lambda index: abs(index - share * len(items)))
            place += items[place : place + 1] == [" "] and before[-1:] == " "
        spaced = [" "] * (before[-1:] == " "), [" "] * (after[:1] == " ")
        items[place:place] = [*spaced[0], number, *spaced[1]]

    def _put_in_order(self, items: Items) -> None:
        """The places stay the model's. Those placeholders whose order matters take them in turn."""
        texts = self.placeholders
        for is_bound in (
            placeholder_syntax.is_by_position,
            lambda text: placeholder_syntax.is_by_position(text) or placeholder_syntax.tag_of(text),
        ):
            slots = {place: item for place, item in enumerate(items) if isinstance(item, int)}
            if placeholder_syntax.is_in_order(texts, [texts[number] for number in slots.values()]):
                return
            slots = {place: number for place, number in slots.items() if is_bound(texts[number])}
            for place, number in zip(slots, sorted(slots.values()), strict=True):
                items[place] = number

    def _written(self, items: Items, is_spaced: bool) -> str:
        parts: list[str] = []
        for item in items:
            if isinstance(item, int):
                parts += [" "] * (is_spaced and self.texts[item][-1:] in ("", " "))
                parts.append(self.placeholders[item])
                parts += [" "] * (is_spaced and self.texts[item + 1][:1] in ("", " "))
            else:
                parts.append(item)
        if not any("  " in text for text in self.texts):  # then we have made those
            parts = [
                p for p, last in zip(parts, ["", *parts], strict=False) if not p == last == " "
            ]
        return "".join(parts).strip(" ")


class _Numbers:
    """Hands out each key's places, first to last."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._places: dict[str, list[int]] = {}
        for place, key in reversed(list(enumerate(keys))):
            self._places.setdefault(key, []).append(place)

    def take(self, key: str, but: Collection[int | None] = ()) -> int | None:
        while places := self._places.get(key):
            if (place := places.pop()) not in but:
                return place
        return None


def _markers(placeholders: Sequence[str], singles: Sequence[str]) -> list[str]:
    markers: dict[int, str] = {}
    for index, (opening, closing) in enumerate(placeholder_syntax.pair_tags(placeholders)[0]):
        markers |= {opening: OPENING[index % len(OPENING)], closing: CLOSING[index % len(CLOSING)]}
    others = [place for place in range(len(placeholders)) if place not in markers]
    markers |= {place: singles[index % len(singles)] for index, place in enumerate(others)}
    return [markers[place] for place in range(len(placeholders))]


def _common_length(text: str, items: Items) -> int:
    """Of the quotes and stops that both begin with."""
    pairs = enumerate(zip(text, items, strict=False))
    differing = (n for n, (own, other) in pairs if not _is_alike(own, other))
    return next(differing, min(len(text), len(items)))


def _is_alike(own: str, other: str | int) -> bool:
    return isinstance(other, str) and not other.isalnum() and own.isspace() == other.isspace()
