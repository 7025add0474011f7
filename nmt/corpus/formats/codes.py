"""Writes the inline codes of TMX and XLIFF as text that `data.placeholders` protects."""

import re
from collections.abc import Mapping
from xml.etree.ElementTree import Element

from nmt.corpus import placeholder_syntax

# These stand for the formatting of the original document, which is not part of the sentence.
OPENING_TAGS, CLOSING_TAGS = {"bpt", "bx", "sc"}, {"ept", "ex", "ec"}
CODE_TAGS = {*OPENING_TAGS, *CLOSING_TAGS, "it", "ph", "ut", "x"}
SPAN_TAGS = {"g", "pc", "hi"}  # these hold text


class CodeNames:
    """For one segment. A code is the `<b>` or `%s` that it stands for, or a tag with its id."""

    def __init__(self, contents: Mapping[str, str]) -> None:
        self._contents = contents
        self._open: dict[str, str] = {}  # the ids of pairs that we have named, by what links them

    def of(self, code: Element) -> str:
        link = link_of(code)
        if code.tag in CLOSING_TAGS and link in self._open:
            return f"</g{self._open.pop(link)}>"
        content = "".join(code.itertext()) or self._contents.get(code.get("dataRef", ""), "")
        content = content or code.get("equiv-text") or code.get("equiv", "")
        if placeholder_syntax.find(content) == [(0, len(content))]:
            return content
        if code.tag in OPENING_TAGS:
            self._open[link] = _id(code)
            return f"<g{_id(code)}>"
        return f"</g{_id(code)}>" if code.tag in CLOSING_TAGS else f"<x{_id(code)}/>"

    def around(self, span: Element) -> tuple[str, str]:
        return f"<g{_id(span)}>", f"</g{_id(span)}>"


def link_of(code: Element) -> str:
    """What an opening code and its closing one have in common."""
    return next(filter(None, map(code.get, ("i", "rid", "startRef", "id"))), "")


def _id(code: Element) -> str:
    """What a code has in common with the same one in the other language."""
    return re.sub(r"\W", "", next(filter(None, map(code.get, ("x", "id", "i", "startRef"))), ""))
