"""The rewriting that a model was trained with. Its checkpoints and exports keep it."""

import json
import re
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from nmt.corpus import placeholder_syntax
from nmt.tokens.markup.access_keys import AccessKey
from nmt.tokens.markup.placeholders import MARKER, MARKERS, Protected
from nmt.tokens.markup.terms import TERM_MARKERS, Glossary, Hit, annotated, linked_words, uses
from nmt.tokens.tokenizer import Files, ReadFile

Texts = tuple[str, str]  # a source and its target

GLOSSARY_FILE = "glossary.json"
_VERSION = 2  # raise it when a pair is rewritten in a new way: it is part of the cache's keys
_MAX_TERMS_IN_PAIR = 3


@dataclass(frozen=True)
class Markup:
    patterns: tuple[str, ...] | None = None  # the user's, beside ours; None: no placeholders
    glossary: Glossary | None = None  # None if the model was not trained to follow terms
    carried: str | None = None  # matches text that this model cannot copy; see `symbols`

    def __bool__(self) -> bool:
        return self.patterns is not None or self.glossary is not None

    @property
    def markers(self) -> list[str]:
        """The tokens that the model needs."""
        for_placeholders = [] if self.patterns is None else MARKERS
        return [*for_placeholders, *(TERM_MARKERS if self.glossary else ())]

    def without_terms(self) -> "Markup":
        return replace(self, glossary=Glossary())

    def source(self, line: str) -> str:
        """The line as the model sees it, with markers for placeholders and terms translated."""
        if self.patterns is not None:
            line, _ = _masked(self._protected(line))
        return annotated(line, self.glossary.hits(line)) if self.glossary else line

    def target(self, source: str, target: str) -> str:
        """The target as the model would write it, for scoring."""
        return target if self.patterns is None else _masked(self._protected(source), target)[1]

    def restored(self, output: str, source: str) -> str:
        """The translation that the model's `output` stands for."""
        if self.patterns is None:
            return output if self.glossary is None else MARKER.sub("", output)
        protected = self._protected(source)
        has_words = any(map(str.isalnum, "".join(protected.texts)))
        if protected.spans and not has_words:
            return source
        if (key := AccessKey.of(protected.masked)) is None:
            return protected.restored(output)
        text = protected.restored(key.removed(output))
        return text if text == source else key.added(text, self.patterns)

    def terms(self, source: str) -> list[Hit]:
        """The glossary's terms in the source, outside its placeholders."""
        if self.glossary is None:
            return []
        masked, _ = _masked(self._protected(source))
        return list(self.glossary.hits(masked))

    def missed_terms(self, source: str, translation: str) -> list[str]:
        return [hit.preferred for hit in self.terms(source) if not hit.is_used_in(translation)]

    def with_carried_terms(self, line: str) -> str:
        """Replaces each term that the model cannot read, or cannot write, by its translation.

        `source` cannot give such a term, as the model could not copy it from a hint. In the line,
        it is carried as a placeholder. So pass the new line to both `source` and `restored`.
        """
        if self.glossary is None or self.carried is None:
            return line
        placeholders = placeholder_syntax.find(line, self.patterns or ())
        for hit in reversed(list(self.glossary.hits(line))):
            both_sides = f"{line[hit.start : hit.stop]} {hit.preferred}"
            is_in_placeholder = any(hit.overlaps(*span) for span in placeholders)
            if not is_in_placeholder and re.search(self.carried, both_sides):
                line = line[: hit.start] + hit.preferred + line[hit.stop :]
        return line

    def masked(self, source: str, target: str) -> Texts:
        """A training pair, with markers for the placeholders that both sides have."""
        if self.patterns is None:
            return source, target
        return _masked(Protected.shared_with(source, target, self.patterns), target)

    def pair_rewriter(
        self, corpus: Iterable[Texts], copies: bool = False
    ) -> Callable[[str, str], Texts]:
        """A function that rewrites a pair of this corpus for training.

        A model does not learn to translate a term that it is given. So a pretrained model, which
        `copies` foreign words already, gets terms in one pair of 32. Others get them in half.
        """
        glossary, one_in = self.glossary, 32 if copies else 2
        if glossary is None:
            return self.masked
        # Shown a glossary's few terms alone, a model would learn those by heart, and not to follow
        # whatever it is given (Bergmanis and Pinnis, 2021).
        links = linked_words(self.masked(*pair) for pair in corpus)
        mined = Glossary((word, other) for word, other in links if word != other.casefold())

        def rewrite(source: str, target: str) -> Texts:
            source, target = self.masked(source, target)
            if (zlib.crc32(source.encode()) >> 8) % one_in != 0:
                return source, target
            hits = _used_terms(glossary, source, target)
            for hit in _used_terms(mined, source, target)[: 1 if hits else 2]:
                if not any(hit.overlaps(other.start, other.stop) for other in hits):
                    hits.append(hit)
            return annotated(source, hits[:_MAX_TERMS_IN_PAIR]), target

        return rewrite

    def store(self) -> tuple[dict[str, Any], Files]:
        patterns = None if self.patterns is None else list(self.patterns)
        keys = {"version": _VERSION, "placeholders": patterns}
        if self.glossary is None:
            return keys, {}
        terms = json.dumps(self.glossary.terms, ensure_ascii=False).encode()
        return keys | {"glossary": GLOSSARY_FILE}, {GLOSSARY_FILE: terms}

    @classmethod
    def restore(cls, keys: dict[str, Any], read: ReadFile) -> "Markup":
        patterns, file = keys.get("placeholders"), keys.get("glossary")
        glossary = Glossary(json.loads(read(file))) if file else None
        return cls(None if patterns is None else tuple(patterns), glossary)

    def _protected(self, line: str) -> Protected:
        return Protected(line, self.patterns or (), carried=self.carried)


def _masked(protected: Protected, translation: str = "") -> Texts:
    """Both sides as the model sees them: with markers, and without the access key."""
    source, target = protected.masked, protected.masked_translation(translation)
    key = AccessKey.of(source)
    return (key.removed(source), key.removed(target)) if key else (source, target)


def _used_terms(glossary: Glossary, source: str, target: str) -> list[Hit]:
    """The terms that the target uses. The longest come first, as a model guesses them least."""
    used = []
    for hit in glossary.hits(source):
        if translations := [term for term in hit.translations if uses(target, term)]:
            used.append(hit._replace(translations=translations))
    return sorted(used, key=lambda hit: -len(hit.preferred))
