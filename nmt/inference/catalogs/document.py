"""What PO and XLIFF files have in common."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from nmt.corpus.formats.reading import declared_encoding
from nmt.errors import UserError
from nmt.text import read_text_blocks

Translate = Callable[[Sequence[str]], list[str]]

_MOST_CHARACTERS = 200_000_000
# A line break or a tab ends a sentence, unless the text only wraps there.
_BREAK = re.compile(r"(\s*[\t\r\n]\s*|\A\s+|\s+\Z)")


class Document(ABC):
    language: str | None  # of its translations, if it says
    filled = 0  # entries

    @abstractmethod
    def translated(self, translate: Translate, protects: bool) -> bytes:
        """`protects` tells whether `translate` keeps placeholders by itself."""


def whole_text(path: str, encoding_pattern: bytes) -> str:
    blocks, size = [], 0
    for block in read_text_blocks(path, declared_encoding(path, encoding_pattern)):
        blocks.append(block)
        if (size := size + len(block)) > _MOST_CHARACTERS:
            raise UserError(f"{path}: has over {_MOST_CHARACTERS:,} characters; split it")
    return "".join(blocks)


def translated_in_place(texts: Sequence[str], translate: Translate) -> list[str]:
    """Keeps each text's lines, and the white space around them."""
    cut = [_BREAK.split(_unwrapped(text)) for text in texts]
    lines = list(dict.fromkeys(line for parts in cut for line in parts[::2] if line))
    found = dict(zip(lines, translate(lines), strict=True))
    return ["".join(found.get(part) or part for part in parts) for parts in cut]


def _unwrapped(text: str) -> str:
    def joined(match: re.Match[str]) -> str:
        return " " if match[1].islower() else match[0]

    return re.sub(r"(?<=[\w,]) ?\n(?=(\w))", joined, text)
