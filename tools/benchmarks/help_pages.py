"""English and German paragraphs with inline tags, from the help pages of Debian's programs."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lxml import etree

from tools.benchmarks.measure import measure

PACKAGES = {"validation": "evolution-common gedit-common gthumb-data", "test": "gnome-user-docs"}
PAIR = re.compile(r"<(\w+)>([^<>]*)</\1>")
_LONGEST = 250  # characters


def unpack(folder: Path, packages: str) -> None:
    """Downloads Debian's packages, and puts their files into a new folder."""
    folder.mkdir(parents=True)
    measure(["apt-get", "download", *packages.split()], folder)
    for package in folder.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)


def tagged_pairs(folder: Path, packages: str) -> list[tuple[str, str]]:
    """Those whose two sides have the same tags, each once, around some of their words."""
    unpack(folder, packages)
    pairs: dict[str, str] = {}
    for page in sorted(folder.glob("usr/share/help/C/*/*.page")):
        german = folder / "usr/share/help/de" / page.parent.name / page.name
        sources, targets = (list(_paragraphs(path)) for path in (page, german))
        if len(sources) == len(targets):
            pairs |= {s: t for s, t in zip(sources, targets, strict=True) if _is_usable(s, t)}
    return list(pairs.items())


def _paragraphs(page: Path) -> Iterator[str]:
    if page.exists():
        for paragraph in etree.parse(page).iter("{*}p"):
            yield " ".join(_with_bare_tags(paragraph).split())


def _with_bare_tags(element: Any) -> str:
    text = element.text or ""
    for child in element:
        if isinstance(child.tag, str):
            name = etree.QName(child).localname
            text += f"<{name}>{_with_bare_tags(child)}</{name}>"
        text += child.tail or ""
    return text


def _is_usable(source: str, target: str) -> bool:
    wrapped, translated = PAIR.findall(source), PAIR.findall(target)
    names = sorted(name for name, _ in wrapped)
    is_flat = source.count("<") == target.count("<") == 2 * len(names) > 0
    has_same_tags = sorted(set(names)) == names == sorted(name for name, _ in translated)
    has_words = all(text.strip() for _, text in wrapped + translated)
    is_sentence = len(PAIR.sub("", source).split()) > 1 and len(source) <= _LONGEST
    return is_flat and has_same_tags and has_words and is_sentence and source != target
