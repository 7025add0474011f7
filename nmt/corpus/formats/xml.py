"""Parses XML with lxml, within limits. A unit is an element such as TMX's `<tu>`."""

import re
from collections.abc import Collection, Iterator
from itertools import chain
from typing import Any

from nmt.corpus.formats.reading import MAX_UNIT_SIZE, declared_encoding
from nmt.errors import UserError
from nmt.text import File, read_text_blocks

Element = Any  # lxml's

LANG = "{http://www.w3.org/XML/1998/namespace}lang"
SPACE = "{http://www.w3.org/XML/1998/namespace}space"
_MAX_DEPTH = 100
_ENCODING = rb"""\A\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)"""
_DECLARATION = re.compile(r"\A<\?xml\s[^>]*\?>")
FORBIDDEN = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# A file that is written again keeps its control characters, as Unicode's 32 noncharacters.
STAND_IN, _FIRST_STAND_IN = re.compile("[\ufdd0-\ufdef]"), 0xFDD0
_REFERENCES = re.compile(r"(?s)<!\[CDATA\[.*?(?:\]\]>|\Z)|(?:&#(?:x[0-9a-fA-F]{1,8}|\d{1,8});)+")
_OPEN_REFERENCES = re.compile(r"(?:&#?\w*;?)+\Z")


def units(file: File, names: Collection[str]) -> Iterator[Element]:
    """Streams the elements with these names. Earlier ones leave the tree, to free their memory."""
    for root, finished in _parse(file, names, is_lossless=False):
        _refuse_deep_nesting(file, root)
        yield from finished
        finished.clear()
        # Of each element that may still be open, only the last child is needed.
        element = root
        while len(element) and name_of(element) not in names:
            del element[:-1]
            element = element[0]


def whole_tree(file: File, names: Collection[str]) -> Element:
    """Returns the root, with all that is needed to write the file again."""
    *_, (root, _) = _parse(file, names, is_lossless=True)
    _refuse_deep_nesting(file, root)
    return root


def written(root: Element) -> bytes:
    """Returns the file of a `whole_tree`, in UTF-8."""
    from lxml import etree

    text = etree.tostring(root.getroottree(), encoding="UTF-8", xml_declaration=True).decode()
    return STAND_IN.sub(lambda own: f"&#x{ord(own[0]) - _FIRST_STAND_IN:X};", f"{text}\n").encode()


def name_of(element: Element) -> str:
    """Returns the tag without its namespace, or an empty string for a comment."""
    tag = element.tag
    return tag.rpartition("}")[2] if isinstance(tag, str) else ""


def child(element: Element, name: str) -> Element | None:
    for own in element:  # several times as fast as `find`
        if name_of(own) == name:
            return own
    return None


def insert(parent: Element, index: int, name: str, **attributes: str) -> Element:
    """Returns a new child, in its parent's namespace and indented as the first child is."""
    new = parent.makeelement(parent.tag.removesuffix(name_of(parent)) + name, attributes)
    new.tail = parent.text
    if index:
        new.tail, parent[index - 1].tail = parent[index - 1].tail, parent.text
    parent.insert(index, new)
    return new


def language_of(element: Element) -> str:
    return element.get(LANG) or element.get("lang", "")


def inherited_attributes(element: Element) -> dict[str, str]:
    """Returns the attributes of the element and of those around it. The innermost wins."""
    parent = element.getparent()
    attributes = {} if parent is None else inherited_attributes(parent)
    attributes.update(element.items())
    return attributes


def _parse(file: File, names: Collection[str], is_lossless: bool) -> Iterator[tuple[Element, list]]:
    """After each block of the file, yields the root and the units that have ended."""
    from lxml import etree

    parser = etree.XMLPullParser(  # `iterparse` for text that we decode and decompress
        events=("start", "end"),
        tag=["{*}" + name for name in (*names, "tmx", "xliff", "martif", "tbx")],
        resolve_entities=False,
        no_network=True,
        huge_tree=True,  # Trados embeds the original document as one text
        remove_comments=not is_lossless,
        remove_pis=not is_lossless,
        strip_cdata=not is_lossless,
    )
    blocks = read_text_blocks(file, declared_encoding(file, _ENCODING))
    blocks = _without_forbidden_characters(blocks, is_lossless)
    first = _DECLARATION.sub("", next(blocks).lstrip())  # its encoding is no longer the text's
    root, open_unit, unit_size = None, None, 0
    for text in chain([first], blocks, [None]):
        _feed(parser, text, file)
        unit_size += len(text or "")
        finished = []
        for event, element in parser.read_events():
            if root is None:
                root = element.getroottree().getroot()
                dtd = element.getroottree().docinfo.internalDTD
                if dtd is not None and dtd.entities():
                    raise UserError(f"{file}: it declares entities; write their text instead")
            if name_of(element) not in names:
                continue
            if event == "start":
                open_unit, unit_size = element, 0
            else:
                open_unit = None
                finished.append(element)
        if open_unit is not None and unit_size > MAX_UNIT_SIZE:
            fault = f"a unit has over {MAX_UNIT_SIZE:,} characters"
            raise UserError(f"{file}:{open_unit.sourceline}: {fault}; split or remove it")
        if root is not None:
            yield root, finished
    if root is None:
        raise UserError(f"{file}: this XML is not TMX, XLIFF or TBX; convert it to one of them")


def _without_forbidden_characters(blocks: Iterator[str], is_lossless: bool) -> Iterator[str]:
    """Tools write characters that XML forbids, such as Word's line break `&#xB;`."""

    def stand_in(found: re.Match[str]) -> str:
        return chr(_FIRST_STAND_IN + ord(found[0])) if is_lossless and found[0] < " " else " "

    def allowed(found: re.Match[str]) -> str:
        if found[0].startswith("<"):
            return found[0]
        codes = (int(n[1:], 16) if n[0] == "x" else int(n) for n in re.findall(r"\w+", found[0]))
        text = "".join(chr(code) if code <= 0x10FFFF else " " for code in codes)
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # joins pairs
        return "".join(f"&#{ord(character)};" for character in FORBIDDEN.sub(stand_in, text))

    held = ""
    for block in blocks:
        text = held + block
        unfinished = _OPEN_REFERENCES.search(text, max(len(text) - 40, 0))
        held = unfinished[0] if unfinished else ""
        text = FORBIDDEN.sub(stand_in, text.removesuffix(held))
        yield _REFERENCES.sub(allowed, text) if "&#" in text else text
    yield held


def _feed(parser: Any, text: str | None, file: File) -> None:
    """Gives the parser a block, or None for the end of the file."""
    line, cause = 1, None
    try:
        if text is None:
            parser.close()
        else:
            parser.feed(text.encode())
    except SyntaxError as error:
        line, cause = error.lineno or 1, error.msg
    # lxml raises some errors late. It only logs an unknown entity, and drops its text.
    for entry in parser.feed_error_log:
        if entry.level_name != "WARNING" or "UNDECLARED_ENTITY" in entry.type_name:
            line, cause = entry.line, entry.message
            break
    if cause is not None:
        raise UserError(f"{file}:{line}: broken XML ({cause.strip()}); export the file again")


def _refuse_deep_nesting(file: File, root: Element) -> None:
    if root.xpath("/*" * (_MAX_DEPTH + 1)):
        raise UserError(f"{file}: tags are nested deeper than {_MAX_DEPTH}; export the file again")
