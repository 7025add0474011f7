"""The suite that looks for damage to documents, with an engine that copies its input."""

import gzip
import json
import re
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import lxml.html
from markdown_it import MarkdownIt

from nmt.config.schema import RunConfig
from nmt.inference.documents import translate_documents
from nmt.inference.pipeline import Pipeline
from nmt.tokens.codec import Codec
from nmt.tokens.subwords import Subwords, learn_subwords
from tools.benchmarks.bench import Bench
from tools.benchmarks.help_pages import unpack
from tools.benchmarks.measure import header, row
from tools.rewriter import Rewriter

_PACKAGES = "golang-github-yuin-goldmark-dev docker-doc nodejs-doc apache2-doc debian-faq"
_PAGES = {
    "Docker's manual": ("md", "docker-doc/**/*.md*"),
    "Node.js's manual": ("md", "nodejs/api/*.md*"),
    "Apache's manual": ("html", "apache2-doc/manual/en/**/*.html"),
    "Debian's FAQ": ("html", "debian/FAQ/*.en.html"),
}
_MOST_PAGES = 15  # of each manual
_MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


class Page(NamedTuple):
    elements: list[tuple[str, int, dict[str, str]]]  # each one's name, depth and attributes
    words: list[str]
    code: list[str]  # with its white space


def documents(bench: Bench) -> None:
    """CommonMark's examples and real pages, through an engine that copies its input"""
    folder = bench.folder / "documents"
    unpack(folder, _PACKAGES)
    examples = json.loads(next(folder.rglob("spec.json")).read_bytes())
    sets = {"CommonMark's examples": ("md", [example["markdown"] for example in examples])}
    for name, (kind, pattern) in _PAGES.items():
        paths = sorted(folder.glob(f"usr/share/doc/{pattern}"))
        sample = paths[:: max(len(paths) // _MOST_PAGES, 1)][:_MOST_PAGES]
        sets[name] = kind, list(map(_read, sample))
    lines = [line for _, sources in sets.values() for own in sources for line in own.split("\n")]
    subwords = Subwords(learn_subwords(lines, 8000))
    pipeline = Pipeline(Rewriter(), Codec(subwords, subwords), RunConfig.parse({}))
    verdicts = "The same", "Other spaces", "Other text", "Other structure"
    header("", "Documents", *verdicts, "kB/s")
    for name, (kind, sources) in sets.items():
        started = time.process_time()
        copies = translate_documents(sources, kind, pipeline.best, "en")
        speed = sum(map(len, sources)) / 1000 / (time.process_time() - started)
        pairs = zip(sources, copies, strict=True)
        counts = Counter(_verdict(_page(source, kind), _page(copy, kind)) for source, copy in pairs)
        row(name, len(sources), *(counts[verdict] for verdict in verdicts), f"{speed:.0f}")


def _read(path: Path) -> str:
    content = path.read_bytes()
    return (gzip.decompress(content) if path.suffix == ".gz" else content).decode()


def _page(source: str, kind: str) -> Page:
    """Returns the document as lxml reads it, which is not the parser that translates it."""
    html = f"<body>{_MARKDOWN.render(source)}" if kind == "md" else source
    html = html.replace("’", "'")  # as the pipeline does for a model without that sign
    root = lxml.html.document_fromstring(html.encode(), lxml.html.HTMLParser(encoding="utf-8"))
    elements = []
    for element in root.iter():
        attributes = {key: re.sub(r"\s+", " ", value) for key, value in element.items()}
        attributes.pop("lang", None)  # it follows the target language
        elements.append((str(element.tag), len(list(element.iterancestors())), attributes))
    code = [element.text_content() for element in root.iter("pre", "script", "style")]
    return Page(elements, root.text_content().split(), code)


def _verdict(source: Page, copy: Page) -> str:
    if source.elements != copy.elements:
        return "Other structure"
    if source.code != copy.code or "".join(source.words) != "".join(copy.words):
        return "Other text"
    return "The same" if source.words == copy.words else "Other spaces"
