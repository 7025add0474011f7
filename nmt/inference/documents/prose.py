"""A document as text with a code for each piece of markup, which is how the pipeline takes it.

The kinds of markup: `open` and `close` are an inline element's tags, a `word` stands for words as
a code span does, a `point` or a `br` stands between words, and no sentence crosses a `block`.
"""

import re
from collections.abc import Callable

from nmt.corpus.placeholder_syntax import INLINE_CODE

Translate = Callable[[str], str]

_DEEPEST = 50  # inline elements
_CODE = re.compile(f"({INLINE_CODE})")
_BOUNDARY = re.compile(r"(<nmt:(?:block|open|close)\d+/>)")  # a tag without a partner is one
_PADDING = re.compile(r"((?:\s|<nmt:(?:point|br)\d+/>)++)")
# The pipeline would take the signs in such a name for a label's access key, or for markup.
_SIGN = r"[A-Za-z\d_:/.~=?#%@&+-]"
_NAME = re.compile(rf"(?<!{_SIGN})(?!_+\b)(?={_SIGN}*_|&){_SIGN}+\b/?|</?\w+>|`|(?<![.!?])\xa0+")
_WORDLESS = re.compile(r"<(nmt:\w+)>((?:[^\w<]|\d|<nmt:\w+/>)*+)</\1>|<(nmt:su[bp]\d+)>\w+</\3>")
_ELEMENT = re.compile(r"(?s)<(nmt:([a-z]*)\d+)>(.*?)</\1>")


class Prose:
    def __init__(self, translate: Translate) -> None:
        self.markup: dict[str, str] = {}  # by code
        self._translate = translate
        self._pieces: list[str] = []
        self._folded: dict[str, str] = {}  # the text and codes that a code hides
        self._opened: list[tuple[str, int]] = []

    def add_text(self, text: str) -> "Prose":
        self._pieces.append(_NAME.sub(lambda name: self._fold(name[0], name[0].strip()), text))
        return self

    def add(self, kind: str, markup: str, name: str = "") -> None:
        code = f"<nmt:{kind}{len(self._pieces)}/>" if markup else ""
        if kind == "open" and len(self._opened) < _DEEPEST:
            self._opened.append((name, len(self._pieces)))
        elif kind == "close" and self._opened and self._opened[-1][0] == name:
            start = self._opened.pop()[1]
            label = f"nmt:{re.sub('[^a-z]', '', name)}{start}"
            self.markup[f"<{label}>"] = self.markup[self._pieces[start]]
            self._pieces[start], code = f"<{label}>", f"</{label}>"
        elif kind in ("open", "close", "block"):
            self._opened.clear()
        self._pieces.append(code)
        self.markup[code] = markup

    def translated(self, escape: Callable[[str], str] = str) -> str:
        text, count = "".join(self._pieces), 1
        while count:  # an element without words is one code
            text, count = _WORDLESS.subn(self._fold_element, text)
        text = "".join(map(self._translated_run, _BOUNDARY.split(text)))
        pieces = _CODE.split(self._unfolded(text))
        return "".join(self.markup.get(piece) or escape(piece) for piece in pieces)

    def _translated_run(self, run: str) -> str:
        names, outside = [own[2] for own in _ELEMENT.finditer(run)], _ELEMENT.sub("", run)
        has_words = any(map(str.isalpha, _CODE.sub("", outside)))
        if not has_words and (len(names) == 1 or set(names) <= {"a"}):  # a menu is no sentence
            return _ELEMENT.sub(lambda e: f"<{e[1]}>{self._translated_run(e[3])}</{e[1]}>", run)
        _, before, *inner, after, _ = _PADDING.split(f" {run} ")
        line = re.sub(r"[ \t\n]+", " ", "".join(inner))
        return before[1:] + self._translate(line) + after[:-1]

    def _fold_element(self, element: re.Match[str]) -> str:
        shown = re.sub(r"</?nmt:(?!word)\w+/?>|[\s¶#§]", "", element[0])  # a `¶` is a permalink
        is_footnote = element.string.startswith((".<nmt:sup", ",<nmt:sup"), element.start() - 1)
        return self._fold(element[0], "" if is_footnote else shown)

    def _fold(self, text: str, shown: str) -> str:
        code = f"<nmt:{'word' if shown else 'point'}0{len(self._folded)}/>"
        self._folded[code] = self._unfolded(text)
        return code

    def _unfolded(self, text: str) -> str:
        return _CODE.sub(lambda code: self._folded.get(code[0], code[0]), text)
