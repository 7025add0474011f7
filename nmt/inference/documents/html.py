"""Edits HTML in its source. A tree would come back repaired, and with its links spelled anew."""

import html
import re
from html.parser import HTMLParser
from itertools import accumulate, pairwise
from typing import Any

from nmt.corpus.languages import is_right_to_left
from nmt.inference.documents.prose import Prose, Translate

TEMPLATE = r"\{\{[^{}]*\}\}|\{%[^{}]*%\}"
_KEPT = "code kbd samp var tt svg math pre script style textarea".split()
_INLINE = "a abbr acronym b bdi big cite del dfn em font i ins mark q s small span strong".split()
_INLINE += "sub sup time u code kbd samp var tt svg math".split()
_VOID = dict.fromkeys("area base col embed hr input link meta source track".split(), "block")
_VOID |= {"img": "point", "wbr": "point", "br": "br"}
_ENDS = {"li": "li", "td": "td th", "th": "td th", "tr": "td th tr", "dd": "dt dd", "dt": "dt dd"}
_ATTRIBUTE = re.compile(r"""(?<=[\s"'])([^\s="']++)\s*=\s*("[^"]*"|'[^']*'|[^\s>]*)""")


class _Tokenizer(HTMLParser):
    tokens: list[tuple[tuple[int, int], str, Any]]  # line and column, name, and attributes

    def _note(self, name: str, attributes: Any = None) -> None:
        self.tokens.append((self.getpos(), name, attributes))

    handle_starttag = handle_startendtag = handle_endtag = handle_data = _note  # type: ignore
    handle_comment = handle_decl = handle_pi = unknown_decl = _note  # type: ignore


class Reader:
    def __init__(self, translate: Translate, language: str | None) -> None:
        self.translate, self._language = translate, language
        self.open = [("", False)]  # the open elements, and whether each is kept as it is

    def read(self, source: str, prose: Prose) -> Prose:
        tokenizer = _Tokenizer()
        tokenizer.tokens = [((1, 0), "", None)]
        tokenizer.feed(re.sub(r"<!\[(?!CDATA\[)", "<! ", source))  # it would refuse most of these
        tokenizer.close()
        lines = [0, *accumulate(len(line) + 1 for line in source.split("\n"))]
        starts = [lines[line - 1] + column for (line, column), *_ in tokenizer.tokens]
        for span, (_, name, attributes) in zip(
            pairwise([*starts, None]), tokenizer.tokens, strict=True
        ):
            markup = source[slice(*span)]
            if attributes is not None:
                prose.add(*self._start(markup, name, {k: v or "" for k, v in attributes}), name)
            elif markup.startswith("</"):
                prose.add("close" if self._is_inline(name) else "block", markup, name)
                depths = [depth for depth, own in enumerate(self.open) if own[0] == name]
                del self.open[max(depths, default=0) or len(self.open) :]
            elif markup and (self.open[-1][1] or re.match(r"<[!?\w]", markup)):
                prose.add("point" if re.match(r"<[!?]|\s*\Z", markup) else "word", markup)
            else:
                for index, piece in enumerate(re.split(f"({TEMPLATE})", markup)):
                    prose.add("word", piece) if index % 2 else prose.add_text(html.unescape(piece))
        return prose

    def _is_inline(self, name: str) -> bool:
        return name in _INLINE or any(own in ("svg", "math") for own, _ in self.open)

    def _start(self, tag: str, name: str, attributes: dict[str, str]) -> tuple[str, str]:
        kind = _VOID.get(name, "open" if self._is_inline(name) else "block")
        while (
            kind == "block"
            and name not in _VOID
            and self.open[-1][0] in ["p", *_ENDS.get(name, "").split()]
        ):
            self.open.pop()  # its end tag was left out
        asked = attributes.get("translate", "").lower()
        is_kept = asked == "no" or "notranslate" in attributes.get("class", "").split()
        is_kept |= asked != "yes" and (name in _KEPT or self.open[-1][1])
        if tag.endswith("/>") or name in _VOID:
            kind = kind.replace("open", "point")
        else:
            self.open.append((name, is_kept))
        return kind, tag if is_kept else self._with_attributes(tag, name, attributes)

    def _with_attributes(self, tag: str, name: str, old: dict[str, str]) -> str:
        keys = ["alt", "title", "placeholder", "aria-label"]
        keys += ["content"] if old.get("name") == "description" else []
        new = {k: Prose(self.translate).add_text(old[k]).translated() for k in keys if old.get(k)}
        if name == "html" and self._language:
            new |= dict.fromkeys(["lang", "xml:lang"], self._language)
            new["dir"] = "rtl" if is_right_to_left(self._language) else "ltr"
            tag = f'{tag[:-1]} dir="">' if new["dir"] == "rtl" and "dir" not in old else tag
        values = {k: escape(v).replace('"', "&quot;") for k, v in new.items() if v != old.get(k)}
        return _ATTRIBUTE.sub(
            lambda a: f'{a[1]}="{values[a[1].lower()]}"' if a[1].lower() in values else a[0], tag
        )


def translated(source: str, translate: Translate, language: str | None) -> str:
    return Reader(translate, language).read(source, Prose(translate)).translated(escape)


def escape(text: str) -> str:
    return html.escape(text, quote=False).replace("\xa0", "&nbsp;")
