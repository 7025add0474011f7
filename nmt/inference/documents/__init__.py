"""Translates Markdown, HTML and subtitles, and changes nothing in them but the prose."""

import codecs
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from nmt.corpus.formats.finding import suffix
from nmt.corpus.languages import Direction, language_of
from nmt.errors import UserError
from nmt.inference.documents import html, markdown, subtitles
from nmt.inference.pipeline import Translation
from nmt.text import read_byte_blocks, read_text_blocks

Translate = Callable[[Sequence[str]], list[Translation]]

FORMATS: dict[str, Callable[..., str]] = {
    **dict.fromkeys(["md", "markdown"], markdown.translated),
    **dict.fromkeys(["html", "htm", "xhtml"], html.translated),
    **{kind: partial(subtitles.translated, kind) for kind in ("srt", "vtt")},
}
_AS_IN_BROWSERS = {"ascii": "cp1252", "iso8859-1": "cp1252", "utf-16": "utf-8"}
_CHARSET = re.compile(rb"""(?i)<(?:meta\s[^<>]*charset|\?xml\s[^<>]*encoding)=["']?([\w-]+)""")


def translate_documents(
    sources: Sequence[str], kind: str, translate: Translate, language: str | None = None
) -> list[str]:
    """Goes through them twice: to collect their lines for one batch, and to put in the results."""
    found: dict[str, str] = {}
    tag = language and str(language_of(language) or language)
    for source in sources:
        FORMATS[kind](source, lambda line: found.setdefault(line, line), tag)
    for line, best in zip(list(found), translate(list(found)), strict=True):
        found[line] = best.text or line
    return [FORMATS[kind](source, found.__getitem__, tag) for source in sources]


class ProseDocument:
    def __init__(self, path: str) -> None:
        self.directions, self._kind = [Direction()], suffix(path)
        self.language: str | None = None
        head = next(read_byte_blocks(path, 2**16), b"")
        declared = "htm" in self._kind and _CHARSET.search(head)
        try:
            self._encoding = codecs.lookup(declared[1].decode() if declared else "utf-8").name
        except LookupError as error:
            raise UserError(f"{path}: {error}; correct the page's charset") from None
        self._encoding = _AS_IN_BROWSERS.get(self._encoding, self._encoding)
        self._source = "".join(read_text_blocks(path, self._encoding))
        if head.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            self._encoding = "utf-8-sig"
        elif "htm" in self._kind and not declared and self._source.isascii():
            self._encoding = "ascii"  # a browser might take UTF-8 for something else

    def translated(self, translators: Mapping[Direction, Translate]) -> bytes:
        source = re.sub(r"\r\n?", "\n", self._source)
        (text,) = translate_documents([source], self._kind, translators[Direction()], self.language)
        text = text.replace("\n", "\r\n") if "\r\n" in self._source else text
        return text.encode(self._encoding, "xmlcharrefreplace")
