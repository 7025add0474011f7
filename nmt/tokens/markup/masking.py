"""A sentence as the model sees it: with a stand-in for each code that stands for words, and
without the other codes."""

import re
from collections import deque
from collections.abc import Iterator, Set
from itertools import cycle

from nmt.corpus import placeholder_syntax as syntax
from nmt.tokens.markup.codes import CLOSE, KIND, OPEN, WORD, CodedText

# Any model can be shown these letters, and a pretrained one copies them. A model that is trained
# from scratch with placeholders has a marker for each, which no text can be taken for.
LETTERS = "XYZQWKVJHGFD"
MARKERS = [chr(0xF0000 + index) for index in range(len(LETTERS))]
MARKER = re.compile(f"[{syntax.MARKERS}]")
LETTER_OF = dict(zip(MARKERS, LETTERS, strict=True))
LATIN = "[0-9A-Za-z\xc0-\u024f]"  # Chinese and Korean put other letters right beside a stand-in
_ALONE = re.compile(f"(?i)(?<!{LATIN})[{LETTERS}](?!{LATIN})")
_IS_LATIN = re.compile(LATIN).match
_UNKNOWN = "<unk>"

Items = list[str | int]  # a translation's characters, and the numbers of its codes


class Masked:
    def __init__(self, sentence: CodedText, uses_letters: bool, beside: str = "") -> None:
        """The stand-ins differ from the letters of the sentence, and of the text `beside` it."""
        self.sentence, self.kinds = sentence, KIND.findall(sentence.text)
        both = f"{sentence.text} {beside}"
        self._own = {letter.upper(): letter for letter in _ALONE.findall(both)}
        ranked = sorted(LETTER_OF.items(), key=lambda m: (m[1] in self._own, m[1] in both))
        free = cycle(letter if uses_letters else marker for marker, letter in ranked)
        self.stand_ins = {n: next(free) for n, kind in enumerate(self.kinds) if kind == WORD}
        self.text, self.places = _with_stand_ins(sentence.text, self.stand_ins)

    def read(self, output: str, prose: Set[str] | None, forbidden: Set[str] = frozenset()) -> Items:
        """The output with its codes' numbers, each at most once, and no `forbidden` character.

        A placeholder that the model has made up, or an `<unk>`, gives way to a code that it has
        left out. `prose` is as `is_invented` takes it; with None, all that the model wrote stays.
        """
        left: dict[str, deque[int]] = {}
        for number, stand_in in self.stand_ins.items():
            left.setdefault(LETTER_OF.get(stand_in, stand_in), deque()).append(number)

        items: list[str | int] = []
        made_up: list[int] = []  # places in `items`
        for text, is_made_up in _placeholders_apart(output, prose):
            if is_made_up:
                made_up.append(len(items))
                items.append(text if text == _UNKNOWN else "")
                continue
            alone = {match.start() for match in _ALONE.finditer(text) if match[0].isupper()}
            for place, character in enumerate(text):
                letter = LETTER_OF.get(character, character if place in alone else "")
                is_own = character in self._own and character not in self.stand_ins.values()
                if left.get(letter) and not is_own:
                    items.append(left[letter].popleft())
                elif MARKER.match(character):  # a pretrained model may take a letter for its marker
                    items.append(self._own.get(letter, letter * (letter in self.sentence.text)))
                elif character == "%" and "%" in forbidden and text[:place].rstrip()[-1:].isdigit():
                    items.append("\uff05")  # the wide sign, which printf takes for text
                elif character not in forbidden and (letter not in left or letter in self._own):
                    items.append(character)
        missing = sorted(number for numbers in left.values() for number in numbers)
        for place, number in zip(made_up, missing, strict=False):
            items[place] = number
        return [part for item in items for part in ([item] if isinstance(item, int) else item)]

    def shown(self, items: Items) -> str:
        """A translation as the model would write it, with one character for each item."""
        return "".join(item if isinstance(item, str) else self.stand_ins[item] for item in items)

    def masked_translation(self, translation: CodedText) -> str:
        """A given translation, which has the sentence's codes, as the model would write it."""
        numbers: dict[str, deque[int]] = {}
        for number, code in enumerate(self.sentence.codes):
            numbers.setdefault(code, deque()).append(number)
        own = [numbers[code].popleft() for code in translation.codes]
        text = syntax.woven(KIND.split(translation.text), [self.kinds[number] for number in own])
        stand_ins = {place: self.stand_ins[n] for place, n in enumerate(own) if n in self.stand_ins}
        return _with_stand_ins(text, stand_ins)[0]


def _with_stand_ins(coded: str, stand_ins: dict[int, str]) -> tuple[str, list[int]]:
    """The text that the model sees, and the place of each code in it."""
    text, *texts = KIND.split(coded)
    places: list[int] = []
    for number, (kind, after) in enumerate(zip(KIND.findall(coded), texts, strict=True)):
        if stand_in := stand_ins.get(number):
            if stand_in in LETTERS:  # it must not become a part of a word
                text += " " * bool(_IS_LATIN(text[-1:]))
                after = " " * bool(_IS_LATIN(after)) + after
            after = stand_in + after
        elif text[-1:] in ("", " "):
            after = after.removeprefix(" ")
            if after.startswith(tuple(".,;:!?)")):
                text = text.removesuffix(" ")
        elif after[:1].isalnum() and text[-1].isalnum():
            # One pair may wrap a part of a word. Any other codes are between two words.
            is_alone = not places or places[-1] < len(text)
            after = " " * (not (is_alone and kind in (OPEN, CLOSE))) + after
        places.append(len(text))
        text += after
    text = text.rstrip(" ")
    return text, [min(place, len(text)) for place in places]


def _placeholders_apart(output: str, prose: Set[str] | None) -> Iterator[tuple[str, bool]]:
    """The output in parts, each with whether it is `<unk>` or a placeholder that was made up."""
    for part in re.split(f"({_UNKNOWN})", output):
        spans = [] if prose is None else syntax.find(MARKER.sub("\n", part))
        found, texts = syntax.split(part, spans)
        for text, placeholder in zip(texts, [*found, ""], strict=True):
            yield text, text == _UNKNOWN
            if placeholder:
                yield placeholder, syntax.is_invented(placeholder, prose or set())
