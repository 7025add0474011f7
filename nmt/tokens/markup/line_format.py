"""Takes the codes out of one line, and mends its translation so that it keeps the line's format."""

import re
import unicodedata
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from nmt.corpus import icu
from nmt.corpus import placeholder_syntax as syntax
from nmt.tokens.markup.access_keys import AccessKey
from nmt.tokens.markup.codes import KIND, CodedText, coded
from nmt.tokens.markup.masking import LATIN, Items, Masked
from nmt.tokens.words import UNKNOWN

# An XLIFF file's inline codes are not text, and neither are our own characters.
_ALWAYS_KEPT = re.compile(f"{syntax.INLINE_CODE}|[{syntax.MARKERS}]")
_SPACE_BEFORE_SIGN = re.compile(r" (?=[.,](?!\S))")
_LONE_AMPERSAND = re.compile(r"(?<!\S)&(?!\S)")


class LineFormat:
    def __init__(
        self,
        line: str,
        patterns: Sequence[str] | None,
        carried: str | None = None,
        is_label: bool = True,
        is_branch: bool = False,
        token_patterns: Sequence[str] = (),
    ) -> None:
        """With `patterns` None, placeholders are text. A label may have an access key, and gets no
        placeholder that it lacks. A branch is one of an ICU message."""
        self.messages = [] if patterns is None else icu.messages(line)
        self._is_icu, self._token_patterns = is_branch or bool(self.messages), token_patterns
        self._patterns = [*(patterns or ()), *token_patterns]
        if self._is_icu:
            self._patterns.append(f"{icu.QUOTED}|#" if is_branch else icu.QUOTED)
        self._prose: set[str] | None = None
        self._forbidden = set("{}#" if is_branch else "")
        self._key: AccessKey | None = None
        if patterns is None:
            line = unicodedata.normalize("NFC", line)
            self.text = CodedText.of(line, [match.span() for match in _ALWAYS_KEPT.finditer(line)])
            return
        line = syntax.unescaped(line, self._patterns) if is_label else line
        placeholders, texts = syntax.split(line, syntax.find(line, self._patterns))
        self.text = coded(line, self._patterns, carried)
        if placeholders or is_label:
            self._prose = set("".join(texts))
            self._forbidden |= syntax.forbidden_characters(placeholders, texts)
        if is_label and (key := AccessKey.of(self.text.text)):
            self._key, self.text = key, self.text.rewritten(key.removed)

    def read(self, masked: Masked, output: str) -> Items:
        """The model's output for one sentence, without what would break the format."""
        output = self._key.removed(output) if self._key else output
        items = masked.read(output, partial(self._made_up, masked), self._forbidden)
        if self._is_icu:  # an apostrophe before a brace or a `#` would quote it
            for place, (item, following) in enumerate(pairwise([*items, None])):
                if item == "'" and not isinstance(following, str):
                    items[place] = "\u2019"
        return items

    def written(self, masked: Masked, items: Items) -> str | None:
        """A sentence's translation with all its codes, or None if that cannot be made valid."""
        codes, source = masked.sentence.codes, str(masked.sentence)
        positional = [number for number in masked.stand_ins if syntax.is_by_position(codes[number])]
        in_order = iter(positional)
        items = [next(in_order) if item in positional else item for item in items]
        for space in ("", " "):  # a URL, for one, would swallow a word that touches it
            texts = [space + c + space if n in masked.stand_ins else c for n, c in enumerate(codes)]
            parts = [item if isinstance(item, str) else texts[item] for item in items]
            text = "".join(parts).strip(" ")
            if (codes or self._prose is not None) and "  " not in source:
                text = re.sub("  +", " ", text)
            if codes and not _SPACE_BEFORE_SIGN.search(source):  # a model may write `X .`
                text = _SPACE_BEFORE_SIGN.sub("", text)
            if " && " in source and not _LONE_AMPERSAND.search(source):  # one would mark a key
                text = _LONE_AMPERSAND.sub("&&", text)
            text = text if space else _glued_again(text, masked)
            if self._prose is None or syntax.is_intact(source, text, self._patterns):
                return text
        return None

    def with_access_key(self, translation: str) -> str:
        if not (self._key and translation):
            return translation
        return self._key.added(translation, self._patterns)

    def _made_up(self, masked: Masked, output: str) -> list[syntax.Span]:
        """Where the output has `<unk>`, or a placeholder that the model wrote by itself."""
        prose, known = self._prose, {UNKNOWN, *masked.sentence.codes}
        if prose is None:
            return [match.span() for match in re.finditer(UNKNOWN, output)]
        spans = syntax.find(output, [UNKNOWN, *self._token_patterns])
        found = zip(spans, syntax.split(output, spans)[0], strict=True)
        return [span for span, text in found if text in known or syntax.is_invented(text, prose)]


def _glued_again(translation: str, masked: Masked) -> str:
    """The model saw `%dms` as `X ms`. If it has kept that word, the space goes again."""
    texts = KIND.split(masked.sentence.text)
    for number in masked.stand_ins:
        code = masked.sentence.codes[number]
        if before := re.search(f"(?<!{LATIN}){LATIN}+$", texts[number]):
            translation = translation.replace(f"{before[0]} {code}", before[0] + code, 1)
        if after := re.match(f"{LATIN}+", texts[number + 1]):
            translation = translation.replace(f"{code} {after[0]}", code + after[0], 1)
    return translation
