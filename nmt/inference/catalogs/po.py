"""Fills a gettext catalog. Its lines are edited, since polib would write every entry anew."""

import gettext
import re
from collections.abc import Iterator
from contextlib import suppress

import polib

from nmt.corpus.formats import po
from nmt.corpus.placeholder_syntax import is_intact
from nmt.inference.catalogs.document import Document, Translate, translated_in_place, whole_text


class Catalog(Document):
    def __init__(self, path: str) -> None:
        header = [entries.metadata for _, entries in po._pieces(path)][0]  # it checks the file
        self.language = header.get("Language") or None
        self._counts = _numbers_by_form(header.get("Plural-Forms", ""))
        # The result is in UTF-8, which can write whatever the model does.
        charset = r'(?mi)^("Content-Type:[^"\n]*charset= *)(?!utf-8)[\w.-]+'
        text = re.sub(charset, r"\1UTF-8", whole_text(path, po._CHARSET), count=1)
        self._end = "\r\n" if "\r\n" in text else "\n"
        self._blocks = list(_blocks(re.findall(r"[^\n]*\n|[^\n]+", text)))
        self._open = {}
        for index, lines in enumerate(self._blocks):
            kept = [line.strip() for line in lines if not line.lstrip().startswith("#")]
            for entry in po._parsed(path, 0, kept):
                is_empty = not entry.msgstr and not any(entry.msgstr_plural.values())
                if is_empty and entry.msgid and entry.msgid not in po._CREDITS:
                    self._open[index] = entry

    def translated(self, translate: Translate, protects: bool) -> bytes:
        sources = {index: self._sources(entry) for index, entry in self._open.items()}
        texts = [text for forms in sources.values() for text in forms.values()]
        found, blocks = iter(translated_in_place(texts, translate)), list(self._blocks)
        for index, forms in sources.items():
            lines = [f'{key} "{polib.escape(next(found))}"{self._end}' for key in forms]
            blocks[index] = self._filled(blocks[index], lines)
        self.filled = len(sources)
        return "".join(map("".join, blocks)).encode()

    def _sources(self, entry: polib.POEntry) -> dict[str, str]:
        """What each `msgstr` translates. Russian's form for 1 serves 21 too, so needs its `%d`."""
        if not entry.msgid_plural:
            return {"msgstr": entry.msgid}
        is_alike = is_intact(entry.msgid_plural, entry.msgid)
        return {
            f"msgstr[{form}]": entry.msgid
            if 1 in numbers and (max(numbers) == 1 or is_alike and len(self._counts) > 1)
            else entry.msgid_plural
            for form, numbers in enumerate(self._counts)
        }

    def _filled(self, lines: list[str], translations: list[str]) -> list[str]:
        def first(*starts: str) -> int:
            return next(n for n, line in enumerate(lines) if line.lstrip().startswith(starts))

        kept, place = lines[: first("msgstr")], first("#,", "#|", "msg")
        if not kept[place].lstrip().startswith("#,"):
            kept.insert(place, f"#, fuzzy{self._end}")
        elif not any(re.match(r"\s*#,.*\bfuzzy\b", line) for line in kept):
            kept[place] = kept[place].replace("#,", "#, fuzzy,", 1)
        return kept + translations


def _blocks(lines: list[str]) -> Iterator[list[str]]:
    """Each ends with an entry's last string."""
    block: list[str] = []
    blanks: list[str] = []
    is_in_msgstr = False
    for line in lines:
        bare = line.strip().removeprefix("#~").lstrip()
        if not line.strip():
            blanks.append(line)
            continue
        if is_in_msgstr and not bare.startswith(('"', "msgstr")):
            yield block
            block, is_in_msgstr = [], False
        block, blanks = [*block, *blanks, line], []
        is_in_msgstr |= bare.startswith("msgstr")
    yield from (block, blanks)


def _numbers_by_form(rule: str) -> list[set[int]]:
    """Some of the numbers that each form is for. A template has English's two."""
    if found := re.search(r"nplurals *= *([1-9])\b.*\bplural *=([^;]+)", rule):
        with suppress(ValueError, ZeroDivisionError):
            form = gettext.c2py(found[2])
            return [{n for n in range(200) if form(n) == index} for index in range(int(found[1]))]
    return [{1}, {0, 2}]
