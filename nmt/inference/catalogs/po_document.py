"""Fills a PO file."""

import re
from itertools import islice

import polib

from nmt.corpus.formats import po
from nmt.corpus.languages import Direction
from nmt.corpus.placeholder_syntax import is_intact
from nmt.inference.catalogs.entries import NOTE, Translators, translate_by_line
from nmt.text import read_text_blocks

_LEGACY_CHARSET = re.compile(r'(?mi)^("Content-Type:[^"\n]*charset= *)(?!utf-8)[\w.-]+')


class PoDocument:
    """Its lines are edited, since polib would write every entry anew."""

    def __init__(self, path: str) -> None:
        header, entries = po.parse(path)
        languages = (header.get(key) or None for key in ("X-Source-Language", "Language"))
        self.directions = [Direction(*languages)]
        self._numbers_by_form = _numbers_by_form(header)
        forms = len(self._numbers_by_form)
        self._untranslated = [own for own in entries if _is_untranslated(own.message, forms)]
        self.filled = len(self._untranslated)
        text = "".join(read_text_blocks(path, po.encoding_of(path)))
        # The result is in UTF-8, which can hold whatever the model writes.
        text = _LEGACY_CHARSET.sub(r"\1UTF-8", text, count=1)
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._lines = re.findall(r"[^\n]*\n|[^\n]+", text)

    def translated(self, translators: Translators) -> bytes:
        translate = translators[self.directions[0]]
        sources = [self._sources(entry.message) for entry in self._untranslated]
        texts = [text for by_keyword in sources for text in by_keyword.values()]
        translations = iter(translate_by_line(texts, translate))
        output, done = [], 0
        for (message, lines), keywords in zip(self._untranslated, sources, strict=True):
            forms, confidences = zip(*islice(translations, len(keywords)), strict=True)
            output += self._lines[done : lines.start]
            output += self._marked_head(self._lines[lines.start : lines.stop], min(confidences))
            for index, (keyword, form) in enumerate(zip(keywords, forms, strict=True)):
                form = message.msgstr_plural.get(index) or form
                output.append(f'{keyword} "{po.escaped(form)}"{self._newline}')
            done = lines.stop
        return "".join(output + self._lines[done:]).encode()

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

    def _marked_head(self, lines: list[str], confidence: float) -> list[str]:
        """Returns an entry's lines before its `msgstr`, with the flag `fuzzy`, and the confidence
        in a translator's comment: `msgmerge` keeps no other kind."""
        head = lines[: _first_line(lines, "msgstr")]
        head = [line for line in head if not line.startswith(f"# {NOTE}")]  # of an earlier filling
        comment = f"# {NOTE}{confidence:.2f}{self._newline}"
        head.insert(_first_line(head, "#.", "#:", "#,", "#|", "msg"), comment)
        if not head[-1].endswith("\n"):  # the file ends before the `msgstr`
            head[-1] += self._newline
        flags = _first_line(head, "#,", "#|", "msg")
        if not head[flags].lstrip().startswith("#,"):
            head.insert(flags, f"#, fuzzy{self._newline}")
        elif not any(re.match(r"\s*#,.*\bfuzzy\b", line) for line in head):
            head[flags] = head[flags].replace("#,", "#, fuzzy,", 1)
        return head


def _is_untranslated(message: polib.POEntry, forms: int) -> bool:
    """Also true if only some plural forms are empty, since gettext would show those as nothing."""
    if message.obsolete or not message.msgid or message.msgid in po.CREDITS:
        return False
    texts = list(message.msgstr_plural.values())
    return not message.msgstr and not (all(texts) if len(texts) == forms else any(texts))


def _first_line(lines: list[str], *starts: str) -> int:
    """Returns the index of the first line with one of these starts, or else the count of lines."""
    found = (i for i, line in enumerate(lines) if line.lstrip("\ufeff \t").startswith(starts))
    return next(found, len(lines))


def _numbers_by_form(header: dict[str, str]) -> list[set[int]]:
    """Returns some of the numbers that each plural form is for. A template has English's two."""
    count = re.search(r"nplurals *= *([1-9])\b", header.get("Plural-Forms", ""))
    forms = po.plural_forms(header, range(200))
    if not (count and forms):
        return [{1}, {0, 2}]
    return [{n for n, own in enumerate(forms) if own == form} for form in range(int(count[1]))]
