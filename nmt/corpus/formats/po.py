"""gettext catalogs, parsed by polib some entries at a time."""

import gettext
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import polib

from nmt.compression import File
from nmt.corpus.dropped import FUZZY, UNTRANSLATED
from nmt.corpus.formats.reading import (
    MAX_UNIT_CHARACTERS,
    Reading,
    Texts,
    declared_encoding,
    sentence,
)
from nmt.errors import UserError
from nmt.text import read_lines

_CHARSET = rb'(?m)^"Content-Type:[^"\n]*charset= *([\w.-]+)'
_CREDITS = {"translator-credits", "translator_credits", "Your names", "Your emails"}
_OTHER_LINE_ENDS = re.compile("[\r\v\f\x1c-\x1e\x85\u2028\u2029]")  # polib would cut there
_CHARACTERS_AT_ONCE = 200_000


def read(file: File, reading: Reading) -> Texts:
    pieces = _pieces(file)
    first = next(pieces)
    header = first[1].metadata
    # By gettext's convention, a msgid is English.
    source, target = header.get("X-Source-Language") or "en", header.get("Language")
    if not (step := reading.step(file, source, target)):
        raise reading.other_languages(file, f"{source} and {target or 'another language'}")
    if not target:
        reading.unstated.append(str(file))
    forms = _forms(header.get("Plural-Forms", ""))
    for line, entries in chain([first], pieces):
        for entry in entries:
            if reason := _reason_to_leave_out(entry):
                reading.left_out[reason] += 1
                continue
            for texts in _texts(entry, *forms):
                msgid, msgstr = (sentence(text, file, line + entry.linenum) for text in texts)
                if not msgstr:
                    reading.left_out[UNTRANSLATED] += 1
                else:
                    yield (msgid, msgstr) if step > 0 else (msgstr, msgid)


def _reason_to_leave_out(entry: polib.POEntry) -> str | None:
    if entry.obsolete:
        return "obsolete"
    if entry.fuzzy:
        return FUZZY
    return "translators' credits" if entry.msgid in _CREDITS else None


def _forms(rule: str) -> tuple[int, int]:
    """Which translations are for one thing and for several. In Arabic, the first is for none."""
    if formula := re.search(r"\bplural *=([^;]+)", rule):
        with suppress(ValueError, ZeroDivisionError):
            form = gettext.c2py(formula[1])
            return form(1), form(5)
    return 0, 1


def _texts(entry: polib.POEntry, one: int, several: int) -> list[tuple[str, str]]:
    if not entry.msgid_plural:
        return [(entry.msgid, entry.msgstr)]
    msgids = {one: entry.msgid} | {several: entry.msgid_plural}
    return [(msgid, entry.msgstr_plural.get(form, "")) for form, msgid in msgids.items()]


def _pieces(file: File) -> Iterator[tuple[int, polib.POFile]]:
    """Each with the number of lines before it."""
    lines: list[str] = []
    before, size, is_in_msgstr = 0, 0, False
    for number, line in enumerate(read_lines(file, declared_encoding(file, _CHARSET)), 1):
        line = line.strip()
        bare = line.removeprefix("#~").lstrip()
        if bare.startswith("|") or bare.startswith("#") and not bare.startswith("#,"):
            line = bare = ""  # a comment
        if bare and not bare.startswith('"'):
            if is_in_msgstr and not bare.startswith("msgstr") and size > _CHARACTERS_AT_ONCE:
                yield before, _parsed(file, before, lines)
                lines, before, size = [], number - 1, 0
            is_in_msgstr = bare.startswith("msgstr")
        if line and not line.startswith("#") and not line.endswith('"'):
            raise UserError(f"{file}:{number}: broken PO (no closing quote); check it with msgfmt")
        if (size := size + len(line) + 1) > MAX_UNIT_CHARACTERS:
            raise UserError(
                f"{file}:{number}: an entry has over {MAX_UNIT_CHARACTERS:,} characters; split it"
            )
        lines.append(line if bare else "")
    yield before, _parsed(file, before, lines)


def _parsed(file: File, before: int, lines: list[str]) -> polib.POFile:
    try:
        # With a line break in it, polib does not take the text for a path.
        return polib.pofile(_OTHER_LINE_ENDS.sub(" ", "\n".join(lines)) + "\n", encoding="utf-8")
    except (OSError, ValueError) as error:
        found = re.search(r"line (\d+)", str(error))
        line = before + (int(found[1]) if found else 1)
        raise UserError(f"{file}:{line}: broken PO; check it with msgfmt") from None
