"""Fills a gettext catalog. Its lines are edited, since polib would write every entry anew."""

import re

import polib

from nmt.corpus.formats import po
from nmt.corpus.placeholder_syntax import is_intact
from nmt.inference.catalogs.document import Document, Translate, refuse_too_large, translate_by_line
from nmt.text import read_text_blocks

_LEGACY_CHARSET = re.compile(r'(?mi)^("Content-Type:[^"\n]*charset= *)(?!utf-8)[\w.-]+')


class PoDocument(Document):
    def __init__(self, path: str) -> None:
        encoding = po.encoding_of(path)
        refuse_too_large(path, read_text_blocks(path, encoding))
        header, entries = po.parse(path)
        self.language = header.get("Language") or None
        self._numbers_by_form = _numbers_by_form(header)
        self._untranslated = [entry for entry in entries if _is_untranslated(entry.message)]
        text = "".join(read_text_blocks(path, encoding))
        # The result is in UTF-8, which can hold whatever the model writes.
        text = _LEGACY_CHARSET.sub(r"\1UTF-8", text, count=1)
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._lines = re.findall(r"[^\n]*\n|[^\n]+", text)

    def translated(self, translate: Translate, protects: bool) -> bytes:
        sources = [self._sources(entry.message) for entry in self._untranslated]
        texts = [text for by_keyword in sources for text in by_keyword.values()]
        translations = map(polib.escape, translate_by_line(texts, translate))
        output, done = [], 0
        for (_, lines), keywords in zip(self._untranslated, sources, strict=True):
            output += self._lines[done : lines.start]
            output += self._fuzzy_head(self._lines[lines.start : lines.stop])
            output += [f'{keyword} "{next(translations)}"{self._newline}' for keyword in keywords]
            done = lines.stop
        output += self._lines[done:]
        self.filled = len(sources)
        return "".join(output).encode()

    def _sources(self, message: polib.POEntry) -> dict[str, str]:
        """Returns the text to translate for each keyword, such as `msgstr[1]`."""
        if not message.msgid_plural:
            return {"msgstr": message.msgid}
        # Russian's form for 1 serves 21 too, so it needs the `%d` that "One file" lacks.
        has_forms = len(self._numbers_by_form) > 1
        singular_fits_any = has_forms and is_intact(message.msgid_plural, message.msgid)
        sources = {}
        for form, numbers in enumerate(self._numbers_by_form):
            is_singular = 1 in numbers and (max(numbers) == 1 or singular_fits_any)
            sources[f"msgstr[{form}]"] = message.msgid if is_singular else message.msgid_plural
        return sources

    def _fuzzy_head(self, lines: list[str]) -> list[str]:
        """Returns an entry's lines before its `msgstr`, with the flag `fuzzy`."""
        head = lines[: _first_line(lines, "msgstr")]
        if not head[-1].endswith("\n"):  # the file ends before the `msgstr`
            head[-1] += self._newline
        flags = _first_line(head, "#,", "#|", "msg")
        if not head[flags].lstrip().startswith("#,"):
            head.insert(flags, f"#, fuzzy{self._newline}")
        elif not any(re.match(r"\s*#,.*\bfuzzy\b", line) for line in head):
            head[flags] = head[flags].replace("#,", "#, fuzzy,", 1)
        return head


def _is_untranslated(message: polib.POEntry) -> bool:
    if message.obsolete or not message.msgid or message.msgid in po.CREDITS:
        return False
    return not message.msgstr and not any(message.msgstr_plural.values())


def _first_line(lines: list[str], *starts: str) -> int:
    """Returns the index of the first line with one of these starts, or else the count of lines."""
    for index, line in enumerate(lines):
        if line.lstrip("\ufeff \t").startswith(starts):
            return index
    return len(lines)


def _numbers_by_form(header: dict[str, str]) -> list[set[int]]:
    """Returns some of the numbers that each plural form is for. A template has English's two."""
    count = re.search(r"nplurals *= *([1-9])\b", header.get("Plural-Forms", ""))
    forms = po.plural_forms(header, range(200))
    if not (count and forms):
        return [{1}, {0, 2}]
    return [{n for n, own in enumerate(forms) if own == form} for form in range(int(count[1]))]
