"""Edits HTML in its source. A tree would come back repaired, and with its links spelled anew."""

import html
import re
from html.parser import HTMLParser
from itertools import accumulate, pairwise
from typing import Any

from nmt.console import warn
from nmt.corpus.languages import is_right_to_left
from nmt.inference.documents.prose import Prose, Translate

STATEMENT, VARIABLE = r"\{%[^{}]*%\}|\{\{[<%#/][^{}]*\}\}", r"\{\{\{?[^{}]*\}\}\}?"  # of templates
_KEPT = "code kbd samp var tt svg math pre script style textarea".split()
_INLINE = "a abbr acronym b bdi big cite del dfn em font i ins mark q s small span strong".split()
_INLINE += "sub sup time u code kbd samp var tt svg math".split()
_VOID = dict.fromkeys("area base col embed hr input link meta source track".split(), "block")
_VOID |= {"img": "point", "wbr": "point", "br": "br"}
# An element whose end tag may be left out, and the start tags that then end it.
_ENDS = {"p": r"p|div|[uod]l|li|d[dt]|h\d|pre|table|t[rdh]", "li": "li", "option": "option"}
_ENDS |= {"td": "t[rdh]", "th": "t[rdh]", "tr": "tr", "dd": "d[dt]", "dt": "d[dt]"}
_TEXT = re.compile(rf"(?s)(.*?)(?:({STATEMENT})|({VARIABLE})|\Z)")
_DEEPEST = 512  # elements, as in browsers
_ATTRIBUTE = re.compile(r"""(?<=[\s"'])([^\s="']++)\s*=\s*("[^"]*"|'[^']*'|[^\s>]*)""")


class _Tokenizer(HTMLParser):
    tokens: list[tuple[tuple[int, int], str, Any]]  # line and column, name, and attributes

    def note(self, name: str, attributes: Any = None) -> None:
        self.tokens.append((self.getpos(), name, attributes))

    handle_starttag = handle_startendtag = handle_endtag = handle_data = note  # type: ignore
    handle_comment = handle_decl = handle_pi = unknown_decl = note  # type: ignore


class Reader:
    def __init__(self, translate: Translate, language: str | None) -> None:
        self.translate, self._language = translate, language
        self.open = [("", False)]  # the open elements, and whether each is kept as it is

    def read(self, source: str, prose: Prose) -> Prose:
        tokenizer = _Tokenizer()
        tokenizer.tokens = [((1, 0), "", None)]
        tokenizer.feed(re.sub(r"<!\[(?!CDATA\[)", "<! ", source))  # it would refuse most of these
        tokenizer.note("")  # what is unfinished; `close` would take quadratic time over it
        lines = [0, *accumulate(len(line) + 1 for line in source.split("\n"))]
        starts = [lines[line - 1] + column for (line, column), *_ in tokenizer.tokens]
        sources = (source[start:stop] for start, stop in pairwise([*starts, None]))
        for markup, (_, name, attributes) in zip(sources, tokenizer.tokens, strict=True):
            if attributes is not None:
                prose.add(*self._start(markup, name, {k: v or "" for k, v in attributes}), name)
            elif markup.startswith("</"):
                prose.add("close" if self._is_inline(name) else "block", markup, name)
                depths = [depth for depth, own in enumerate(self.open) if own[0] == name]
                del self.open[max(depths, default=0) or len(self.open) :]
            elif self.open[-1][1] or re.match(r"<[!?\w]", markup):
                prose.add("point" if re.match(r"<[!?]|\s*\Z", markup) else "word", markup)
            else:
                for text, block, word in _TEXT.findall(markup):
                    prose.add_text(html.unescape(text))
                    prose.add("block" if block else "word", block or word)
        return prose

    def _is_inline(self, name: str) -> bool:
        return name in _INLINE or any(own in ("svg", "math") for own, _ in self.open)

    def _start(self, tag: str, name: str, attributes: dict[str, str]) -> tuple[str, str]:
        kind = _VOID.get(name, "open" if self._is_inline(name) else "block")
        while re.fullmatch(_ENDS.get(self.open[-1][0], ""), name):
            self.open.pop()
        asked = attributes.get("translate", "").lower()
        is_kept = asked == "no" or "notranslate" in attributes.get("class", "").split()
        is_kept |= asked != "yes" and (name in _KEPT or self.open[-1][1])
        if tag.endswith("/>") or name in _VOID:
            kind = kind.replace("open", "point")
        elif len(self.open) < _DEEPEST or is_kept != self.open[-1][1]:
            self.open.append((name, is_kept))
        return kind, tag if is_kept else self._with_attributes(tag, name, attributes)

    def _with_attributes(self, tag: str, name: str, old: dict[str, str]) -> str:
        keys = ["alt", "title", "placeholder", "aria-label"]
        keys += ["content"] if old.get("name") == "description" else []
        new = {k: Prose(self.translate).add_text(old[k]).translated() for k in keys if old.get(k)}
        if name == "html" and self._language:
            new |= dict.fromkeys(["lang", "xml:lang"], self._language)
            new["dir"] = "rtl" if is_right_to_left(self._language) else "ltr"
            tag = f'{tag[:-1]} dir="rtl">' if new["dir"] == "rtl" and "dir" not in old else tag
        elif name == "html" and "lang" in old:
            warn("the page keeps its `lang`; name the model's language with --target_language")
        values = {k: escape(v).replace('"', "&quot;") for k, v in new.items() if v != old.get(k)}
        written = {key: f'{key}="{value}"' for key, value in values.items()}
        return _ATTRIBUTE.sub(lambda found: written.get(found[1].lower(), found[0]), tag)


def translated(source: str, translate: Translate, language: str | None) -> str:
    return Reader(translate, language).read(source, Prose(translate)).translated(escape)


def escape(text: str) -> str:
    return html.escape(text, quote=False).replace("\xa0", "&nbsp;")
