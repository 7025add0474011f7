"""The rewriting that a model was trained with. Its checkpoints and exports keep it."""

import json
import re
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from nmt.corpus import placeholder_syntax
from nmt.tokens.markup import placeholders
from nmt.tokens.markup import terms as _terms
from nmt.tokens.markup.access_keys import AccessKey
from nmt.tokens.markup.mining import mined_terms
from nmt.tokens.markup.placeholders import Protected
from nmt.tokens.markup.terms import Glossary, Hit, annotated, uses
from nmt.tokens.tokenizer import Files

Texts = tuple[str, str]

GLOSSARY_FILE = "glossary.json"
_VERSION = 2  # raise it when a pair would be rewritten otherwise, and keep the old way
_MOST_TERMS = 3  # in a training pair
_MARKER = re.compile(f"[{placeholder_syntax.MARKERS}]")


@dataclass(frozen=True)
class Markup:
    patterns: tuple[str, ...] | None = None  # the user's, beside ours; None leaves all as text
    glossary: Glossary | None = None
    carried: str | None = None  # the pattern of text that the model at hand would spoil

    def __bool__(self) -> bool:
        return self.patterns is not None or self.glossary is not None

    @property
    def markers(self) -> list[str]:
        """The tokens that the model needs."""
        for_terms = [] if self.glossary is None else _terms.MARKERS
        return [*placeholders.MARKERS * (self.patterns is not None), *for_terms]

    def source(self, line: str) -> str:
        if self.patterns is not None:
            line, _ = _hidden(self._protected(line), "")
        return line if self.glossary is None else annotated(line, self.glossary.hits(line))

    def target(self, source: str, target: str) -> str:
        if self.patterns is None:
            return target
        return _hidden(self._protected(source), target)[1]

    def restored(self, output: str, source: str) -> str:
        """The translation that a model's `output` stands for."""
        if self.patterns is None:
            return _MARKER.sub("", output) if self else output
        protected = self._protected(source)
        if protected.spans and not any(map(str.isalnum, "".join(protected.texts))):
            return source
        if not (key := AccessKey.of(protected.masked)):
            return protected.restored(output)
        text = protected.restored(key.removed(output))
        return text if text == source else key.added(text, self.patterns)

    def terms(self, source: str) -> list[Hit]:
        """A word inside a placeholder is no term."""
        seen, _ = _hidden(self._protected(source), "")
        return list(self.glossary.hits(seen)) if self.glossary else []

    def missed_terms(self, source: str, translation: str) -> list[str]:
        missed = (hit for hit in self.terms(source) if not hit.is_used_in(translation))
        return [hit.translations[0] for hit in missed]

    def with_carried_terms(self, line: str) -> str:
        """A term that has such text on either side is put into the line, and so is carried too."""
        if self.glossary is None or self.carried is None:
            return line
        spans = placeholder_syntax.find(line, self.patterns or ())
        for start, stop, (term, *_), _ in reversed(list(self.glossary.hits(line))):
            is_text = all(stop <= begin or end <= start for begin, end in spans)
            if is_text and re.search(self.carried, f"{line[start:stop]} {term}"):
                line = line[:start] + term + line[stop:]
        return line

    def teacher(self, corpus: Iterable[Texts], copies: bool = False) -> Callable[[str, str], Texts]:
        """Rewrites the corpus's pairs for training.

        A term that is given is one that the model does not learn to translate. So a model that
        `copies` foreign words already gets terms in one pair of 32, and others in half.
        """
        own, one_in = self.glossary, 32 if copies else 2
        mined = None if own is None else mined_terms(self.masked(*pair) for pair in corpus)

        def rewritten(source: str, target: str) -> Texts:
            source, target = self.masked(source, target)
            if own is None or mined is None or (zlib.crc32(source.encode()) >> 8) % one_in:
                return source, target
            hits = _followed(own, source, target)
            for hit in _followed(mined, source, target)[: 1 + (not hits)]:
                if all(hit.stop <= other.start or other.stop <= hit.start for other in hits):
                    hits.append(hit)
            return annotated(source, hits[:_MOST_TERMS]), target

        return rewritten

    def _protected(self, line: str) -> Protected:
        return Protected(line, self.patterns or (), carried=self.carried)

    def masked(self, source: str, target: str) -> Texts:
        if self.patterns is None:
            return source, target
        return _hidden(Protected.shared_with(source, target, self.patterns), target)

    def store(self) -> tuple[dict[str, Any], Files]:
        patterns = None if self.patterns is None else list(self.patterns)
        keys = {"version": _VERSION, "placeholders": patterns}
        if self.glossary is None:
            return keys, {}
        terms = json.dumps(self.glossary.terms, ensure_ascii=False).encode()
        return keys | {"glossary": GLOSSARY_FILE}, {GLOSSARY_FILE: terms}

    @classmethod
    def restore(cls, keys: dict[str, Any], read: Callable[[str], bytes]) -> "Markup":
        patterns, file = keys.get("placeholders"), keys.get("glossary")
        glossary = Glossary(json.loads(read(file))) if file else None
        return cls(None if patterns is None else tuple(patterns), glossary)


def _hidden(protected: Protected, translation: str) -> Texts:
    """Both sides as the model sees them: with markers, and without the access key."""
    source, target = protected.masked, protected.masked_translation(translation)
    key = AccessKey.of(source)
    return (key.removed(source), key.removed(target)) if key else (source, target)


def _followed(glossary: Glossary, source: str, target: str) -> list[Hit]:
    """The terms that the translator used. The longest come first, as a model guesses them least."""
    hits = (
        hit._replace(translations=[term for term in hit.translations if uses(target, term)])
        for hit in glossary.hits(source)
    )
    used = [hit for hit in hits if hit.translations]
    return sorted(used, key=lambda hit: -len(hit.translations[0]))
