"""Edits HTML in its source. A tree would come back repaired, and with its links spelled anew."""

import html
import re
from collections.abc import Iterable, Iterator
from functools import partialmethod
from html.parser import HTMLParser
from itertools import accumulate, pairwise
from typing import Any, Literal, NamedTuple

from nmt.console import warn
from nmt.corpus.languages import is_right_to_left
from nmt.inference.documents import html_elements as elements
from nmt.inference.documents import prose
from nmt.inference.documents.prose import Kind, Markup, Piece, TranslateLine, written

# Of a template: {% if a %}, {{#each a}} and <% end %>; {{ a }} and <%= a %>.
STATEMENT = r"\{%[^{}]*%\}|\{\{[<%\#/][^{}]*\}\}|<%(?![=-])(?:(?!<%|%>)[\s\S])*+%>"
VARIABLE = r"\{\{\{?[^{}]*\}\}\}?|<%[=-](?:(?!<%|%>)[\s\S])*+%>"
_TEMPLATE = re.compile(f"(?P<block>{STATEMENT})|(?P<word>{VARIABLE})")
_ATTRIBUTE = re.compile(r"""(?<=[\s"'])(?P<name>[^\s="']++)\s*=\s*("[^"]*"|'[^']*'|[^\s>]*)""")
_MASK = "\ufffd"  # the parser sees it for the brackets and quotes of a template's code
_OPTION_TEXT = re.compile(r"(?i)(?:[^<{]|<(?![!%/\w]))*+(?=</?(?:option|optgroup|select)\b|\Z)")
_DEEPEST = 512  # elements, as in browsers
_TokenType = Literal["text", "start", "self-closing", "end", "comment"]


def translated(source: str, translate: TranslateLine, language: str | None) -> str:
    """Returns the page or fragment with its prose translated, and `language` in its `<html>`."""
    pieces = Reader(translate, language).pieces(source)
    return written(prose.translated(pieces, translate), escape)


def escape(text: str) -> str:
    return html.escape(text, quote=False).replace("\xa0", "&nbsp;")


def line_starts(source: str) -> list[int]:
    return [0, *accumulate(len(line) + 1 for line in source.split("\n"))]


class _Token(NamedTuple):
    type: _TokenType
    start: int  # in the source
    name: str
    attributes: dict[str, str]


def _masked(code: re.Match[str]) -> str:
    """Returns a template's code without the signs that would end a tag or a value."""
    is_html = code[0].startswith("{") and re.search(r"</?\w", code[0])  # `<b>{{</b> and <b>}}</b>`
    return code[0] if is_html else re.sub(r"""[<>"']""", _MASK, code[0])


class _Tokenizer(HTMLParser):
    def __init__(self, source: str) -> None:
        super().__init__()
        self.tokens, self._starts = [_Token("text", 0, "", {})], line_starts(source)
        source = _TEMPLATE.sub(_masked, source)
        self.feed(re.sub(r"<!\[(?!CDATA\[)", "<! ", source))  # it would refuse most of these
        self._add("text")  # what is unfinished; `close` would take quadratic time over it

    def _add(self, type: _TokenType, name: str = "", attributes: Iterable[Any] = ()) -> None:
        line, column = self.getpos()
        values = {key: value or "" for key, value in attributes}
        if not (name and type == self.tokens[-1].type == "text"):  # `a < b` comes in three parts
            self.tokens.append(_Token(type, self._starts[line - 1] + column, name, values))

    handle_data = partialmethod(_add, "text")
    handle_starttag = partialmethod(_add, "start")
    handle_startendtag = partialmethod(_add, "self-closing")
    handle_endtag = partialmethod(_add, "end")
    handle_comment = handle_decl = handle_pi = unknown_decl = partialmethod(_add, "comment")


class _Element(NamedTuple):
    name: str
    is_kept: bool  # its content is not translated


class Reader:
    """Remembers the open elements between calls, since Markdown has its HTML in fragments."""

    def __init__(self, translate: TranslateLine, language: str | None) -> None:
        self.translate, self._language = translate, language
        self.open_elements = [_Element("", is_kept=False)]  # the first is the document

    @property
    def is_kept(self) -> bool:
        return self.open_elements[-1].is_kept

    def pieces(self, source: str) -> Iterator[Piece]:
        """Yields the text and the markup. The tags' attributes are already translated."""
        tokens = _Tokenizer(source).tokens
        spans = pairwise([*(token.start for token in tokens), len(source)])
        for token, (start, stop) in zip(tokens, spans, strict=True):
            own = source[start:stop]
            if token.type == "start" and elements.sends_its_text(token.name, token.attributes):
                yield self._option(token, own, _OPTION_TEXT.match(source, stop))
            elif token.type in ("start", "self-closing"):
                yield self._start_tag(token, own)
            elif token.type == "end":
                yield self._end_tag(token.name, own)
            elif token.type == "comment" or (self.is_kept and own.isspace()):
                yield Markup(Kind.POINT, own)
            elif (own and self.is_kept) or re.match(r"<[!?/\w]", own):  # or an unfinished tag
                yield Markup(Kind.WORD, own)
            else:
                yield from prose.split(own, _TEMPLATE, html.unescape)

    def _start_tag(self, token: _Token, tag: str) -> Markup:
        name, attributes = token.name, token.attributes
        while name in elements.ENDED_BY.get(self.open_elements[-1].name, ()):
            self.open_elements.pop()
        asked = attributes.get("translate", "").lower()
        is_marked = asked == "no" or "notranslate" in attributes.get("class", "").split()
        is_exempt = is_marked or (self.is_kept and asked != "yes")
        if not is_exempt:
            tag = self._with_new_attributes(tag, name, attributes)
        if name in elements.VOID:
            return Markup(elements.VOID[name], tag)
        if token.type == "self-closing":
            return Markup(Kind.POINT if self._is_inline(name) else Kind.BLOCK, tag)
        is_kept = is_exempt or (elements.holds_code(name, attributes) and asked != "yes")
        if len(self.open_elements) < _DEEPEST or is_kept != self.is_kept:
            self.open_elements.append(_Element(name, is_kept))
        return self._tag(Kind.OPEN, tag, name)

    def _end_tag(self, name: str, tag: str) -> Markup:
        markup = self._tag(Kind.CLOSE, tag, name)
        depths = [depth for depth, own in enumerate(self.open_elements) if own.name == name]
        if depths:
            del self.open_elements[depths[-1] :]
        return markup

    def _tag(self, inline_kind: Kind, source: str, name: str) -> Markup:
        if self._is_inline(name):
            return Markup(inline_kind, source, name)
        return Markup(
            Kind.BLOCK, source, name, inline_kind if elements.may_be_inline(name) else None
        )

    def _option(self, token: _Token, tag: str, text: re.Match[str] | None) -> Markup:
        """Returns the start tag of an option whose form must go on sending its text. If that is
        plain, it becomes the value. Otherwise `text` is None, and it is not translated."""
        option = self._start_tag(token, tag)
        if text is None:
            self.open_elements[-1] = self.open_elements[-1]._replace(is_kept=True)
        elif not self.is_kept:
            plain = html.unescape(text[0])
            if written(prose.translated([plain], self.translate)).split() != plain.split():
                value = re.sub(r"[ \t\r\n]+", " ", text[0]).strip(" ").replace('"', "&quot;")
                return option._replace(source=f'{option.source[:-1]} value="{value}">')
        return option

    def _is_inline(self, name: str) -> bool:
        is_in_figure = any(own.name in ("svg", "math") for own in self.open_elements)
        return name in elements.INLINE or is_in_figure

    def _with_new_attributes(self, tag: str, name: str, old: dict[str, str]) -> str:
        """Returns the start tag with its texts translated, and with the page's language."""
        keys = [key for key in old if elements.is_prose(key, name, old) and _MASK not in old[key]]
        new = {k: written(prose.translated([old[k]], self.translate)) for k in keys}
        if name == "html" and self._language:
            direction = "rtl" if is_right_to_left(self._language) else "ltr"
            new |= {"lang": self._language, "xml:lang": self._language, "dir": direction}
            tag = f'{tag[:-1]} dir="rtl">' if direction == "rtl" and "dir" not in old else tag
        elif name == "html" and "lang" in old:
            warn("the page keeps its `lang`; name the model's language with --target_language")
        values = {k: escape(v).replace('"', "&quot;") for k, v in new.items() if v != old.get(k)}
        sources = {key: f'{key}="{value}"' for key, value in values.items()}
        return _ATTRIBUTE.sub(lambda found: sources.get(found["name"].lower(), found[0]), tag)
