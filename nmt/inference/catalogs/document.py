"""What filling a PO file and filling an XLIFF file have in common."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence

from nmt.errors import UserError

Translate = Callable[[Sequence[str]], list[str]]

_MAX_CHARACTERS = 200_000_000
# A line break or a tab ends a sentence, unless the text only wraps there.
_BREAK = re.compile(r"(\s*[\t\r\n]\s*|\A\s+|\s+\Z)")


class Document(ABC):
    language: str | None  # of its translations, if it says
    filled = 0  # how many entries `translated` filled

    @abstractmethod
    def translated(self, translate: Translate, protects: bool) -> bytes:
        """Returns the filled file. `protects` is true if `translate` keeps placeholders."""


def refuse_too_large(path: str, text_blocks: Iterable[str]) -> None:
    """A document is held in memory whole."""
    size = 0
    for block in text_blocks:
        size += len(block)
        if size > _MAX_CHARACTERS:
            raise UserError(f"{path}: has over {_MAX_CHARACTERS:,} characters; split it")


def translate_by_line(texts: Sequence[str], translate: Translate) -> list[str]:
    """Translates each line of each text, and keeps the white space around the lines."""
    splits = [_BREAK.split(_unwrapped(text)) for text in texts]  # lines and breaks, in turn
    lines = list(dict.fromkeys(line for parts in splits for line in parts[::2] if line))
    translations = dict(zip(lines, translate(lines), strict=True))
    return ["".join(translations.get(part) or part for part in parts) for parts in splits]


def _unwrapped(text: str) -> str:
    """Joins a line to the next, if that goes on in lower case."""

    def joined(match: re.Match[str]) -> str:
        return " " if match[1].islower() else match[0]

    return re.sub(r"(?<=[\w,]) ?\n(?=(\w))", joined, text)
