"""gettext catalogs, parsed by polib in batches of entries, so that a large one streams."""

import gettext
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import polib

from nmt.corpus.dropped import FUZZY, UNTRANSLATED
from nmt.corpus.formats.reading import MAX_UNIT_SIZE, Reading, Texts, declared_encoding, sentence
from nmt.errors import UserError
from nmt.text import File, read_lines

CREDITS = {"translator-credits", "translator_credits", "Your names", "Your emails"}
_CHARSET = rb'(?m)^"Content-Type:[^"\n]*charset= *([\w.-]+)'
_OTHER_LINE_ENDS = re.compile("[\r\v\f\x1c-\x1e\x85\u2028\u2029]")  # polib would cut there
_BYTE = r"\\([0-7]{1,3})|\\x([0-9a-fA-F]+)"
_ESCAPE = re.compile(rf'((?:(?:{_BYTE})(?:"\n")?)+)|\\.')  # a character's bytes may span lines
_BATCH_CHARACTERS = 200_000


class Entry(NamedTuple):
    message: polib.POEntry
    lines: range  # counted from 0: from the end of the entry before, to its own last string


def parse(file: File) -> tuple[dict[str, str], Iterator[Entry]]:
    """Returns the fields of the header, and a stream of the other entries."""
    encoding = encoding_of(file)
    batches = (_parse_batch(file, encoding, *batch) for batch in _batches(file, encoding))
    header, first_entries = next(batches)
    return header, chain(first_entries, chain.from_iterable(entries for _, entries in batches))


def encoding_of(file: File) -> str | None:
    return declared_encoding(file, _CHARSET)


def escaped(text: str) -> str:
    """Returns the text as it is written between a catalog's quotes."""
    text = polib.escape(text).replace("\a", r"\a")
    return re.sub(r"[\0-\x1f\x7f]", lambda control: f"\\{ord(control[0]):03o}", text)


def plural_forms(header: dict[str, str], numbers: Iterable[int]) -> list[int] | None:
    """Returns the `msgstr` index for each number, or None if the header has no valid formula."""
    formula = re.search(r"\bplural *=([^;]+)", header.get("Plural-Forms", ""))
    if formula:
        with suppress(ValueError, ZeroDivisionError):
            return list(map(gettext.c2py(formula[1]), numbers))
    return None


def read(file: File, reading: Reading) -> Texts:
    header, entries = parse(file)
    source = header.get("X-Source-Language") or "en"  # by gettext's convention
    target = header.get("Language")
    orientation = reading.orient(file, source, target)
    if not orientation:
        raise reading.other_languages(file, f"{source} and {target or 'another language'}")
    if not target:
        reading.unstated.append(str(file))
    singular, plural = plural_forms(header, [1, 5]) or [0, 1]  # Arabic's first form is for 0
    for message, lines in entries:
        if message.obsolete:
            reading.left_out["obsolete"] += 1
        elif message.fuzzy or message.msgid in CREDITS:
            reading.left_out[FUZZY if message.fuzzy else "translators' credits"] += 1
        else:
            for texts in _texts(message, singular, plural):
                msgid, msgstr = (sentence(text, file, lines.stop) for text in texts)
                if msgstr:
                    yield orientation.apply(msgid, msgstr)
                else:
                    reading.left_out[UNTRANSLATED] += 1


def _texts(message: polib.POEntry, singular: int, plural: int) -> list[tuple[str, str]]:
    if not message.msgid_plural:
        return [(message.msgid, message.msgstr)]
    msgids = {singular: message.msgid, plural: message.msgid_plural}  # one, if the forms are one
    return [(msgid, message.msgstr_plural.get(form, "")) for form, msgid in msgids.items()]


def _batches(file: File, encoding: str | None) -> Iterator[tuple[list[str], list[int]]]:
    """Yields the lines of some entries, with comments other than flags made blank.

    With them come the borders: where the batch starts in the file, then where each entry ends.
    """
    lines: list[str] = []
    borders, end, size, is_in_msgstr = [0], 0, 0, False
    for number, line in enumerate(read_lines(file, encoding), 1):
        line = line.strip()
        content = line.removeprefix("#~").lstrip()  # of an obsolete entry too
        if content.startswith(("|", "#")) and not content.startswith("#,"):
            line = content = ""
        if content and not content.startswith('"'):
            if is_in_msgstr and not content.startswith("msgstr"):  # the next entry begins
                borders.append(end)
                if size > _BATCH_CHARACTERS:
                    count = end - borders[0]
                    yield lines[:count], borders
                    lines, borders, size = lines[count:], [end], 0
            is_in_msgstr = content.startswith("msgstr")
        if line and not line.startswith("#") and not line.endswith('"'):
            raise UserError(f"{file}:{number}: broken PO (no closing quote); check it with msgfmt")
        size += len(line) + 1
        if size > MAX_UNIT_SIZE:
            raise UserError(f"{file}:{number}: over {MAX_UNIT_SIZE:,} characters; split it")
        lines.append(line if content else "")
        if content:
            end = number
    yield lines, [*borders, end]


def _unescaped(escape: re.Match[str], encoding: str | None) -> str:
    r"""Reads the escapes that polib does not know: `\a`, and bytes in octal or hexadecimal."""
    if not escape[1]:
        return "\a" if escape[0] == r"\a" else escape[0]
    codes = re.findall(_BYTE, escape[0])
    content = bytes((int(octal, 8) if octal else int(digits, 16)) % 256 for octal, digits in codes)
    try:
        text = content.decode(encoding or "utf-8")
    except UnicodeDecodeError:
        text = content.decode("latin-1")
    return polib.escape(text.replace("\0", " ")) + '"\n"' * escape[0].count("\n")


def _parse_batch(
    file: File, encoding: str | None, lines: list[str], borders: list[int]
) -> tuple[dict, list[Entry]]:
    start = borders[0]
    text = _ESCAPE.sub(lambda escape: _unescaped(escape, encoding), "\n".join(lines))
    # With a line break in it, polib does not take the text for a path.
    text = _OTHER_LINE_ENDS.sub(" ", text) + "\n"
    try:
        catalog = polib.pofile(text, encoding="utf-8")
    except (OSError, ValueError) as error:
        found = re.search(r"line (\d+)", str(error))
        line = start + (int(found[1]) if found else 1)
        raise UserError(f"{file}:{line}: broken PO; check it with msgfmt") from None
    entries = []
    for message in catalog:
        # polib counts lines from 1, but gives the first entry 0.
        index = bisect_right(borders, start + max(message.linenum - 1, 0))
        entries.append(Entry(message, range(borders[index - 1], borders[index])))
    return catalog.metadata, entries
