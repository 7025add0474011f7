"""The rewriting that a model was trained with. Its checkpoints and exports keep it."""

import json
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from nmt.corpus import placeholder_syntax as syntax
from nmt.tokens.markup.access_keys import AccessKey
from nmt.tokens.markup.codes import WORD, CodedText, coded
from nmt.tokens.markup.masking import MARKERS, Masked
from nmt.tokens.markup.terms import TERM_MARKERS, Glossary, Hit, annotated, linked_words, uses
from nmt.tokens.tokenizer import Files, ReadFile

Texts = tuple[str, str]  # a source and its target

GLOSSARY_FILE = "glossary.json"
_VERSION = 2  # of what `store` writes, which is part of a run's digest of its data
_MAX_TERMS_IN_PAIR = 3


@dataclass(frozen=True)
class Markup:
    patterns: tuple[str, ...] | None = None  # the user's, beside ours; None: trained on raw text
    glossary: Glossary | None = None  # None if the model was not trained to follow terms
    uses_letters: bool = False  # as stand-ins, in place of markers

    def __bool__(self) -> bool:
        return self.patterns is not None or self.glossary is not None

    @property
    def has_markers(self) -> bool:
        return self.patterns is not None and not self.uses_letters

    @property
    def markers(self) -> list[str]:
        """The tokens that the model needs."""
        return [*(MARKERS if self.has_markers else ()), *(TERM_MARKERS if self.glossary else ())]

    def terms(self, source: str) -> list[Hit]:
        """The glossary's terms in the source, outside its placeholders."""
        if self.glossary is None:
            return []
        patterns = self.patterns or ()
        sentence = coded(syntax.unescaped(source, patterns), patterns)
        if key := AccessKey.of(sentence.text):
            sentence = sentence.rewritten(key.removed)
        return list(self.glossary.hits(Masked(sentence, uses_letters=False).text))

    def missed_terms(self, source: str, translation: str) -> list[str]:
        return [hit.preferred for hit in self.terms(source) if not hit.is_used_in(translation)]

    def with_terms(self, masked: str) -> str:
        """The text with each term's translation in its place, between two markers."""
        return annotated(masked, self.glossary.hits(masked)) if self.glossary else masked

    def with_carried_terms(self, sentence: CodedText, carried: str) -> CodedText:
        """Makes a code of each term's translation that the model could not copy from a hint."""
        if self.glossary is None:
            return sentence
        for hit in reversed(list(self.glossary.hits(sentence.text))):
            before, term, after = sentence.split([hit.start, hit.stop])
            if re.search(carried, hit.preferred) and not term.codes:
                codes = *before.codes, hit.preferred, *after.codes
                sentence = CodedText(before.text + WORD + after.text, codes)
        return sentence

    def masked(self, source: str, target: str) -> Texts:
        """A pair as the model is trained on it. A placeholder that only one side has stays text."""
        if self.patterns is None:
            return source, target
        texts = [syntax.unescaped(text, self.patterns) for text in (source, target)]
        sides = [CodedText.of(text, syntax.find(text, self.patterns)) for text in texts]
        in_source, in_target = (Counter(side.codes) for side in sides)
        shared = {code for code, count in in_source.items() if in_target[code] == count}
        sentence, translation = (side.keeping(shared) for side in sides)
        if key := AccessKey.of(sentence.text):
            sentence, translation = (s.rewritten(key.removed) for s in (sentence, translation))
        if not sentence.codes:
            return sentence.text, translation.text
        masked = Masked(sentence, self.uses_letters, translation.text if self.uses_letters else "")
        return masked.text, masked.masked_translation(translation)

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
        keys: dict[str, Any] = {"version": _VERSION, "placeholders": patterns}
        if self.uses_letters:
            keys["letters"] = True
        if self.glossary is None:
            return keys, {}
        terms = json.dumps(self.glossary.terms, ensure_ascii=False).encode()
        return keys | {"glossary": GLOSSARY_FILE}, {GLOSSARY_FILE: terms}

    @classmethod
    def restore(cls, keys: dict[str, Any], read: ReadFile) -> "Markup":
        patterns, file = keys.get("placeholders"), keys.get("glossary")
        glossary = Glossary(json.loads(read(file))) if file else None
        return cls(None if patterns is None else tuple(patterns), glossary, "letters" in keys)


def _used_terms(glossary: Glossary, source: str, target: str) -> list[Hit]:
    """The terms that the target uses. The longest come first, as a model guesses them least."""
    used = []
    for hit in glossary.hits(source):
        if translations := [term for term in hit.translations if uses(target, term)]:
            used.append(hit._replace(translations=translations))
    return sorted(used, key=lambda hit: -len(hit.preferred))
