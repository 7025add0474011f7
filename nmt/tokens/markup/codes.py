"""A line with its codes taken out: placeholders, tags, and what the model cannot write."""

import re
import unicodedata
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from itertools import pairwise

import regex

from nmt.corpus import placeholder_syntax as syntax

# The kinds of code. Each is a character that `syntax.find` finds, so no text is taken for one.
WORD = "\U000f00f0"  # stands for words, as `%s` and a URL do
OPEN, CLOSE = "\U000f00f1", "\U000f00f2"  # the tags of a pair
POINT = "\U000f00f3"  # stands between words, as an emoji does
BREAK = "\U000f00f4"  # stands between sentences, as `<p>` does
MARKS = OPEN + CLOSE + POINT + BREAK  # the model sees none of these
KIND = re.compile(f"[{WORD}{MARKS}]")

_BLOCK_TAG = re.compile(r"(?i)</?(p|div|[uod]l|li|d[dt]|table|t[rdh]|h[1-6r]|blockquote|pre)[\s/>]")
_PAUSE = regex.compile(
    r"(?i)<br[\s/>]|<nmt:br|\\[rn]"
    r"|(?![©®™\u2194-\u21aa])[\p{Extended_Pictographic}\p{Regional_Indicator}]"
)
_NO_WORD = regex.compile(
    r"(?i)<(img|wbr)\b|<nmt:point|<!--|&(nbsp|shy|quot|#160);|\x1b"
    r"|(?![!-~])[\p{P}\p{Cc}\p{Cf}©®™]+$"
)
_GOES_ON = regex.compile(r"\s*[\p{Ll},;)]")
_GLUE = re.compile(r"[!-~]?")  # as in `%d/%d` and `%dx%d`


@dataclass(frozen=True)
class CodedText:
    text: str  # with its kind in place of each code
    codes: tuple[str, ...] = ()

    @classmethod
    def of(cls, line: str, spans: Sequence[syntax.Span]) -> "CodedText":
        """Codes that stand for words and touch each other become one."""
        codes, texts = syntax.split(line, spans)
        kinds, runs = _kinds(codes, texts), list[list[int]]()
        for index, (kind, span) in enumerate(zip(kinds, spans, strict=True)):
            if index and kind == kinds[index - 1] == WORD and _GLUE.fullmatch(texts[index]):
                runs[-1][1] = span[1]
            else:
                runs.append([*span, index])
        codes, texts = syntax.split(line, [(start, stop) for start, stop, _ in runs])
        return cls(syntax.woven(texts, [kinds[index] for *_, index in runs]), tuple(codes))

    def __str__(self) -> str:
        return syntax.woven(KIND.split(self.text), self.codes)

    @property
    def has_words(self) -> bool:
        return any(map(str.isalnum, self.text))

    def split(self, cuts: Sequence[int]) -> list["CodedText"]:
        """The parts before, between and after these places in `text`."""
        parts, first = [], 0
        for start, stop in pairwise([0, *cuts, len(self.text)]):
            last = first + len(KIND.findall(self.text, start, stop))
            parts.append(CodedText(self.text[start:stop], self.codes[first:last]))
            first = last
        return parts

    def keeping(self, kept: Container[str]) -> "CodedText":
        """The same text, in which all other codes are words again."""
        kinds = zip(self.codes, KIND.findall(self.text), strict=True)
        between = [kind if code in kept else KIND.sub("", code) for code, kind in kinds]
        codes = tuple(code for code in self.codes if code in kept)
        return CodedText(syntax.woven(KIND.split(self.text), between), codes)

    def rewritten(self, change: Callable[[str], str]) -> "CodedText":
        return CodedText(change(self.text), self.codes)


def coded(line: str, patterns: Sequence[str], carried: str | None = None) -> CodedText:
    """The text is composed (NFC), and the placeholders stay as they are. `carried` is a pattern
    for further codes in that text."""
    placeholders, texts = syntax.split(line, syntax.find(line, patterns))
    texts = [unicodedata.normalize("NFC", text) for text in texts]
    spans, place = [], 0
    for text, placeholder in zip(texts, [*placeholders, ""], strict=True):
        matches = re.finditer(carried, text) if carried else ()
        spans += [(place + match.start(), place + match.end()) for match in matches]
        place += len(text) + len(placeholder)
        if placeholder:
            spans.append((place - len(placeholder), place))
    return CodedText.of(syntax.woven(texts, placeholders), spans)


def _kinds(codes: Sequence[str], texts: Sequence[str]) -> list[str]:
    pairs, unpaired = syntax.pair_tags(codes)
    tags = dict.fromkeys(unpaired, POINT)
    for opening, closing in pairs:
        tags |= {opening: OPEN, closing: CLOSE}

    def kind(index: int, code: str) -> str:
        if _BLOCK_TAG.match(code):
            return BREAK
        if _PAUSE.match(code):
            return POINT if _GOES_ON.match(texts[index + 1]) else BREAK
        return tags.get(index) or (POINT if _NO_WORD.match(code) else WORD)

    return [kind(index, code) for index, code in enumerate(codes)]
