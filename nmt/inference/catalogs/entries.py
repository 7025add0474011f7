"""Translates an entry line by line, and tells the breaks that only wrap it from its own."""

import re
from collections.abc import Mapping, Sequence

from nmt.corpus.languages import Direction
from nmt.inference.documents import Translate

Translators = Mapping[Direction, Translate]  # by those of a document's `directions` to fill
NOTE = "nmt confidence: "

_BREAK = re.compile(r"(\s*[\t\r\n]\s*|\A\s+|\s+\Z)")
_ICU_MESSAGE = re.compile(r"(?s)\{\s*[\w.]+\s*,\s*(?:plural|select|selectordinal)\s*,.*\}")
_INDENTED_BREAK = re.compile(r"(?<=\S)[ \t]*\r?\n[ \t]+(?=\S)")
_COLUMNS = re.compile(r"\t|\w  |^\w+:")
_LIST_MARKER = re.compile(r"\w(?:[.)]| -) |\w+  +\S")  # `a) go`, `q - quit`, `quit    ends it`
_FULL_LINE = 40  # characters; nobody wraps a shorter line, so that is an item of a list


def translate_by_line(texts: Sequence[str], translate: Translate) -> list[tuple[str, float]]:
    """Returns each text's translation, and the lowest confidence among its lines.

    Keeps the white space around each line, except where a sentence only wraps.
    """
    splits = [_BREAK.split(_unwrapped(text)) for text in texts]  # lines and breaks, in turn
    lines = list(dict.fromkeys(line for parts in splits for line in parts[::2] if line))
    found = dict(zip(lines, translate(lines), strict=True))

    def joined(parts: list[str]) -> tuple[str, float]:
        text = "".join(found[part].text or part if part in found else part for part in parts)
        return text, min((found[part].confidence for part in parts if part in found), default=1.0)

    return list(map(joined, splits))


def without_indents(text: str) -> str:
    """Joins each indented line to the one before, for XML that does not preserve its spaces."""
    return _INDENTED_BREAK.sub(" ", text)


def _unwrapped(text: str) -> str:
    """Puts each wrapped sentence, and any ICU message, on one line."""
    text = _ICU_MESSAGE.sub(lambda found: re.sub(r"[ \t\r\n]{2,}|[\t\r\n]", " ", found[0]), text)
    lines = text.split("\n")
    joined = lines[:1]
    for before, line in zip(lines, lines[1:], strict=False):
        if _continues(joined[-1], before, line):
            joined[-1] = f"{joined[-1].rstrip()} {line.lstrip()}"
        else:
            joined.append(line)
    return "\n".join(joined)


def _continues(start: str, before: str, line: str) -> bool:
    """True if `line` goes on from `before` in lower case, and is no row of a list or a table.
    `start` is the line that it would join."""
    words = line.lstrip()
    if not (words[:1].islower() and re.fullmatch(r"[\w,]", before.rstrip()[-1:])):
        return False
    if _LIST_MARKER.match(words):
        return False
    indent, indent_before = len(line) - len(words), len(before) - len(before.lstrip())
    is_full = len(before) >= _FULL_LINE
    if not indent:
        is_sentence = not start.lstrip()[:1].islower() or before.endswith(",") or line.endswith(".")
        return is_full or (is_sentence and not _COLUMNS.search(words))
    return not _COLUMNS.search(words) and (indent > indent_before or is_full)
