"""Translates Markdown, HTML and subtitles, and changes nothing in them but the prose."""

import codecs
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from nmt.corpus.formats.finding import suffix
from nmt.corpus.languages import Direction, language_of
from nmt.errors import UserError
from nmt.inference.documents import html, markdown, subtitles
from nmt.inference.documents.prose import TranslateLine
from nmt.inference.pipeline import Translation
from nmt.text import read_byte_blocks, read_text_blocks

Translate = Callable[[Sequence[str]], list[Translation]]

FORMATS: dict[str, Callable[[str, TranslateLine, str | None], str]] = {
    **dict.fromkeys(["md", "markdown"], markdown.translated),
    **dict.fromkeys(["html", "htm", "xhtml"], html.translated),
    **{kind: partial(subtitles.translated, kind) for kind in ("srt", "vtt")},
}
_AS_IN_BROWSERS = {"ascii": "cp1252", "iso8859-1": "cp1252", "utf-16": "utf-8"}
_CHARSET = re.compile(rb"""(?i)<(?:meta\s[^<>]*charset|\?xml\s[^<>]*encoding)=["']?([\w-]+)""")


def translate_documents(
    sources: Sequence[str], kind: str, translate: Translate, language: str | None = None
) -> list[str]:
    """Returns each document with its prose translated. It goes through them twice: to collect
    their lines for one batch, and to put in the results. `kind` is a file's ending."""
    translated = FORMATS[kind]
    tag = str(language_of(language) or language) if language else None
    found: dict[str, str] = {}
    for source in sources:
        translated(source, lambda line: found.setdefault(line, line), tag)
    lines = list(found)
    for line, best in zip(lines, translate(lines), strict=True):
        found[line] = best.text or line
    return [translated(source, lambda line: found[line], tag) for source in sources]


class ProseDocument:
    """A file in one of the `FORMATS`. It keeps its encoding and its line ends."""

    def __init__(self, path: str) -> None:
        self.directions, self._kind = [Direction()], suffix(path)
        self.language: str | None = None
        is_page = FORMATS[self._kind] is html.translated
        head = next(read_byte_blocks(path, 2**16), b"")
        declared = _CHARSET.search(head) if is_page else None
        try:
            name = codecs.lookup(declared[1].decode() if declared else "utf-8").name
        except LookupError as error:
            raise UserError(f"{path}: {error}; correct the page's charset") from None
        self._encoding = _AS_IN_BROWSERS.get(name, name)
        self._source = "".join(read_text_blocks(path, self._encoding))
        if head.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            self._encoding = "utf-8-sig"
        elif is_page and not declared and self._source.isascii():
            self._encoding = "ascii"  # a browser might take UTF-8 for something else

    def translated(self, translators: Mapping[Direction, Translate]) -> bytes:
        source = re.sub(r"\r\n?", "\n", self._source)
        (text,) = translate_documents([source], self._kind, translators[Direction()], self.language)
        if "\r\n" in self._source:
            text = text.replace("\n", "\r\n")
        return text.encode(self._encoding, "xmlcharrefreplace")
