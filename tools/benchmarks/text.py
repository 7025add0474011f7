"""The suite that looks for lost text: paragraphs, codes and tags, with no key set."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, groupby, islice
from pathlib import Path
from typing import NamedTuple

from sacrebleu import corpus_chrf

import nmt
from nmt.corpus.placeholder_syntax import find, is_intact
from nmt.text import read_lines
from tools.benchmarks import catalogs, help_pages
from tools.benchmarks.bench import NMT, Bench
from tools.benchmarks.measure import header, measure, row

Texts = tuple[str, str]  # a source and its reference
Translate = Callable[[Sequence[str]], list[str]]

PREFIX = "translate English to German:"
_CODES = "%s", "{name}", "%1$@", "{{user}}", "$1", "`value`", "<x/>"
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+)*(?![\w'’-])")
_TAG = re.compile(r"</?\w+>")
_EMOJI = "🎉"


class TestSets(NamedTuple):
    paragraphs: list[list[Texts]]
    strings: list[str]  # of software, with placeholders
    tagged: list[Texts]

    def every(self, step: int) -> "TestSets":
        return TestSets(self.paragraphs[::step], self.strings[::step], self.tagged[::step])


def text(bench: Bench) -> None:
    """t5-small, untuned and tuned, as a checkpoint and exported: paragraphs, codes and tags"""
    folder = bench.folder / "text"
    sets = test_sets(folder, bench.data.parent / "news")
    catalogs.tune(bench, folder, "tuned", {"train": {"max_step": 60}, "eval": {"steps": 60}})
    flags = ["--checkpoint_path", catalogs.MODEL, "--set", f"data.source_prefix={PREFIX}"]
    measure([*NMT, "export", "--format", "ctranslate2", "--output_dir", "untuned", *flags], folder)
    systems: dict[str, tuple[str | Path, int]] = {  # the slower ones get a sample
        "Untuned, export": (folder / "untuned", 1),
        "Untuned, checkpoint": (catalogs.MODEL, 8),
        "Tuned, export": (folder / "tuned/served", 4),
        "Tuned, checkpoint": (folder / "tuned/best", 8),
    }
    columns = "Sentences", "As paragraphs", "Codes kept", "With a placeholder", "With an emoji"
    header("", *columns, "With tags", "Tags right", "Of those, translated")
    for name, (path, step) in systems.items():
        model = nmt.load(path, {"data.source_prefix": PREFIX})
        row(name, *scores(model.translate, sets.every(step)))


def test_sets(folder: Path, news: Path) -> TestSets:
    catalogs.write_catalogs(folder)
    strings = [pair.source for pair in catalogs.read(folder, "test") if find(pair.source)]
    tagged = help_pages.tagged_pairs(folder / "help", help_pages.PACKAGES["test"])
    return TestSets(list(_paragraphs(news)), strings, tagged)


def scores(translate: Translate, sets: TestSets) -> Iterator[str]:
    """Each score with a code is a difference in chrF from the same sentences without it."""
    pairs = [pair for paragraph in sets.paragraphs for pair in paragraph]
    singles = translate([source for source, _ in pairs])
    each = iter(singles)
    joined = [" ".join(islice(each, len(paragraph))) for paragraph in sets.paragraphs]
    sources, references = (
        [" ".join(p[side] for p in own) for own in sets.paragraphs] for side in (0, 1)
    )
    yield f"{_chrf(singles, [reference for _, reference in pairs]):.1f}"
    yield f"{_chrf(translate(sources), references) - _chrf(joined, references):+.1f}"
    yield _share(list(map(is_intact, sets.strings, translate(sets.strings))))
    yield from _around_codes(translate, list(zip(pairs, singles, strict=True)))
    yield from _tags(translate, sets.tagged)


def _paragraphs(news: Path) -> Iterator[list[Texts]]:
    """Three to six sentences of one article. A headline has no stop, so it would join the next."""
    lines = zip(
        *(read_lines(news / f"test.{name}.gz") for name in ("article", "en", "de")), strict=True
    )
    sizes = cycle(range(3, 7))
    for _, article in groupby(lines, key=lambda line: line[0]):
        whole = (pair for _, *pair in article if re.search(r"[.!?][\"”)]?$", pair[0].strip()))
        while paragraph := list(islice(whole, next(sizes))):
            yield [(source.strip(), reference.strip()) for source, reference in paragraph]


def _around_codes(translate: Translate, pairs: list[tuple[Texts, str]]) -> Iterator[str]:
    """A name that the reference keeps becomes a placeholder, or gets an emoji after it."""
    cases = []
    for (source, reference), plain in pairs[::2]:
        names = [n for n in _NAME.findall(source) if source.count(n) == reference.count(n) == 1]
        if names:
            cases.append((source, names[0], reference, plain))
    sources, names, references, plain = zip(*cases, strict=True)
    codes = list(islice(cycle(_CODES), len(cases)))
    hidden = translate(list(map(str.replace, sources, names, codes)))
    decorated = translate(
        [s.replace(n, f"{n} {_EMOJI}") for s, n in zip(sources, names, strict=True)]
    )
    for texts in (
        map(str.replace, hidden, codes, names),
        (t.replace(_EMOJI, "") for t in decorated),
    ):
        yield f"{_chrf(list(texts), references) - _chrf(plain, references):+.1f}"


def _tags(translate: Translate, pairs: list[Texts]) -> Iterator[str]:
    """A pair is judged if the translation has, just once, the words that the reference wraps."""
    sources, references = zip(*pairs, strict=True)
    texts, plain = translate(sources), translate([_TAG.sub("", source) for source in sources])
    bare, wanted = ([_TAG.sub("", text) for text in own] for own in (texts, references))
    yield f"{_chrf(bare, wanted) - _chrf(plain, wanted):+.1f}"
    judged, translated = [], []
    for source, reference, own, without_tags in zip(sources, references, texts, bare, strict=True):
        for name, words in help_pages.PAIR.findall(reference):
            if len(re.findall(rf"(?<!\w){re.escape(words.strip())}(?!\w)", without_tags)) == 1:
                judged.append(f"<{name}>{words.strip()}</{name}>" in own)
                if f"<{name}>{words}<" not in source:
                    translated.append(judged[-1])
    yield from map(_share, (judged, translated))


def _chrf(texts: Sequence[str], references: Sequence[str]) -> float:
    return corpus_chrf(texts, [references]).score


def _share(results: list[bool]) -> str:
    return f"{sum(results) / len(results):.1%} of {len(results):,}"
