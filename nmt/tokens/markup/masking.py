"""A sentence as the model sees it: with a stand-in for each code that stands for words, and
without the other codes."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Set
from itertools import chain, cycle

from nmt.corpus import placeholder_syntax as syntax
from nmt.corpus.placeholder_syntax import Span
from nmt.tokens.markup.codes import CLOSE, KIND, OPEN, WORD, CodedText
from nmt.tokens.words import UNKNOWN

# Any model can be shown these letters, and a pretrained one copies them. A model that is trained
# from scratch with placeholders has a marker for each, which no text can be taken for.
LETTERS = "XYZQWKVJHGFD"
MARKERS = [chr(0xF0000 + index) for index in range(len(LETTERS))]
MARKER = re.compile(f"[{syntax.MARKERS}]")
LETTER_OF = dict(zip(MARKERS, LETTERS, strict=True))
_MARKER_OF = dict(zip(LETTERS, MARKERS, strict=True))
LATIN = "[0-9A-Za-z\xc0-\u024f]"  # Chinese and Korean put other letters right beside a stand-in
_ALONE = re.compile(f"(?i)(?<!{LATIN})[{LETTERS}](?!{LATIN})")
_IS_LATIN = re.compile(LATIN).match
_FIRST_WORD = re.compile(r"\W*([YZWKV]) ")  # a word in Spanish, French, Polish or Czech
_CLINGS = re.compile(r"[.,;:!?)](?!\w)").match  # to the word before it

Items = list[str | int]  # a translation's characters, and the numbers of its codes


class Masked:
    def __init__(self, sentence: CodedText, uses_letters: bool, beside: str = "") -> None:
        """The stand-ins differ from the letters of the sentence, and of the text `beside` it."""
        self.sentence, self.kinds = sentence, KIND.findall(sentence.text)
        both = f"{sentence.text} {beside}"
        self._own = {letter.upper(): letter for letter in _ALONE.findall(both)}
        letters = sorted(LETTERS, key=lambda letter: (letter in self._own, letter in both))
        free = cycle(letters if uses_letters else map(_MARKER_OF.__getitem__, letters))
        self.stand_ins = {n: next(free) for n, kind in enumerate(self.kinds) if kind == WORD}
        self.text, self.places = _with_stand_ins(sentence.text, self.stand_ins)

    def read(self, output: str, made_up: Callable[[str], list[Span]], forbidden: Set[str]) -> Items:
        """The output with its codes' numbers, each at most once, and no `forbidden` character.

        What `made_up` finds gives way to a code that the model has left out. Otherwise it is
        dropped, unless it is `<unk>`.
        """
        left = _queues((_MARKER_OF.get(own, own), n) for n, own in self.stand_ins.items())
        output = self._with_markers(output)
        invented, texts = syntax.split(output, made_up(MARKER.sub("\n", output)))
        parts: list[Items] = [[] for _ in texts]
        for part, text in zip(parts, texts, strict=True):
            for sign in _without(text, forbidden):
                part += [left[sign].popleft()] if left.get(sign) else self._as_text(sign)
        missing = deque(sorted(chain(*left.values())))
        for part, text in zip(parts, invented, strict=False):
            if missing:
                part.append(missing.popleft())
            elif text == UNKNOWN:
                part += text
        return list(chain(*parts))

    def shown(self, items: Items) -> str:
        """A translation as the model would write it, with one character for each item."""
        return "".join(item if isinstance(item, str) else self.stand_ins[item] for item in items)

    def masked_translation(self, translation: CodedText) -> str:
        """A given translation, which has the sentence's codes, as the model would write it."""
        numbers = _queues((code, number) for number, code in enumerate(self.sentence.codes))
        own = [numbers[code].popleft() for code in translation.codes]
        text = syntax.woven(KIND.split(translation.text), [self.kinds[number] for number in own])
        stand_ins = {place: self.stand_ins[n] for place, n in enumerate(own) if n in self.stand_ins}
        return _with_stand_ins(text, stand_ins)[0]

    def _with_markers(self, output: str) -> str:
        """The output with a marker for each letter that stands for a code. A model that was shown
        a marker may write its letter too."""
        shown = set(self.stand_ins.values())
        unwritten = {LETTER_OF[own] for own in shown if own in MARKERS and own not in output}
        letters = shown | (unwritten - self._own.keys())
        found = [match for match in _ALONE.finditer(output) if match[0] in letters]
        first = _FIRST_WORD.match(output)
        if first and [match[0] for match in found].count(first[1]) > 1:
            found = found[1:]
        written, texts = syntax.split(output, [match.span() for match in found])
        return syntax.woven(texts, [_MARKER_OF[letter] for letter in written])

    def _as_text(self, character: str) -> str:
        """A marker without a code is dropped, unless the model wrote it for a source's letter."""
        if not MARKER.match(character):
            return character
        letter = LETTER_OF.get(character, "")
        return self._own.get(letter, letter if letter in self.sentence.text else "")


def _with_stand_ins(coded: str, stand_ins: dict[int, str]) -> tuple[str, list[int]]:
    """The text that the model sees, and the place of each code in it."""
    texts = KIND.split(coded)
    text, places = texts[0], []
    for number, kind in enumerate(KIND.findall(coded)):
        after = texts[number + 1]
        if stand_in := stand_ins.get(number):
            if stand_in in LETTERS:  # it must not become a part of a word
                text = f"{text} " if _IS_LATIN(text[-1:]) else text
                after = f" {after}" if _IS_LATIN(after) else after
            after = stand_in + after
        elif text[-1:] in ("", " "):
            after = after.removeprefix(" ")
            if kind != OPEN and _CLINGS(after):
                text = text.removesuffix(" ")
        elif after[:1].isalnum() and text[-1].isalnum():
            # One pair may wrap a part of a word. Any other codes are between two words.
            if kind not in (OPEN, CLOSE) or not texts[number]:
                after = f" {after}"
        places.append(len(text))
        text += after
    text = text.rstrip(" ")
    return text, [min(place, len(text)) for place in places]


def _queues(numbers: Iterable[tuple[str, int]]) -> dict[str, deque[int]]:
    queues = defaultdict[str, deque[int]](deque)
    for key, number in numbers:
        queues[key].append(number)
    return queues


def _without(text: str, forbidden: Set[str]) -> str:
    if "%" in forbidden:  # printf takes the wide sign for text
        text = re.sub(r"(\d\s*)%", "\\1\uff05", text)
    characters = re.findall(r"(?s)&#?\w+;|.", text)  # an entity that is left here is text
    return "".join(own for own in characters if own not in forbidden)
