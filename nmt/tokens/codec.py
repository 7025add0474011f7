"""Both sides' tokenizers, and the tokens that frame a sentence.

A source is `source_start, source_prefix, text, source_end`; a target is `start, target_prefix,
text, end`. The other fields are plain data for `markup/`, `directions`, `lexicons` and `storage`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import NamedTuple

from nmt.tokens.calibration import Calibration
from nmt.tokens.markup.markup import Markup
from nmt.tokens.markup.symbols import carried_pattern, token_pattern
from nmt.tokens.markup.terms import Glossary
from nmt.tokens.pieces import Pieces
from nmt.tokens.tokenizer import Files, Tokenizer
from nmt.tokens.words import Words

SIDES = ("source", "target")
Ids = tuple[int, ...]


class TrainedDirection(NamedTuple):
    """Two languages that a model was trained on, and the prefixes that select them."""

    source: str | None
    target: str | None
    source_prefix: Ids
    target_prefix: Ids

    @property
    def languages(self) -> tuple[str | None, str | None]:
        return self.source, self.target

    @property
    def prefixes(self) -> tuple[Ids, Ids]:
        return self.source_prefix, self.target_prefix


@dataclass(frozen=True)
class Codec:
    source: Tokenizer
    target: Tokenizer
    source_start: Ids = ()
    source_end: Ids = ()
    source_prefix: Ids = ()
    target_prefix: Ids = ()
    # A Hugging Face model's config and tokenizer files, kept for its export.
    hub_files: Files = field(default_factory=dict, compare=False)
    tags_last: bool = False  # NLLB's `legacy_behaviour`: a source's language tag follows its end
    markup: Markup = Markup()
    directions: tuple[TrainedDirection, ...] = ()
    unlearned: str = ""  # added characters that were too rare in training for the model to copy
    knows_paragraphs: bool = False  # most of the lines that it was trained on had several sentences
    lacks_capitals: bool = False  # hardly any of its training sources were all in capitals
    lexicons: Mapping[str, Glossary] = field(default_factory=dict, compare=False)  # prefix_tokens
    calibrations: Mapping[str, Calibration] = field(default_factory=dict, compare=False)  # the same

    @property
    def prefixes(self) -> tuple[Ids, Ids]:
        return self.source_prefix, self.target_prefix

    def with_prefix_ids(self, source: Ids, target: Ids) -> "Codec":
        return replace(self, source_prefix=source, target_prefix=target)

    @cached_property
    def prefix_tokens(self) -> str:
        """Both prefixes as text. It names a direction, even after the vocabulary has changed."""
        source = self.source.ids_to_tokens(self.source_prefix)
        return " ".join(source + self.target.ids_to_tokens(self.target_prefix))

    @cached_property
    def carried(self) -> str:
        """A pattern for the text that this model cannot copy."""
        alphabets = self.source.alphabet, self.target.alphabet
        return carried_pattern(*alphabets, self.unlearned, isinstance(self.target, Pieces))

    @cached_property
    def token_patterns(self) -> list[str]:
        if not isinstance(self.source, Words):
            return []
        return [token_pattern(" ".join(self.source.tokens() + self.target.tokens()))]

    def frame_source(self, ids: Sequence[int]) -> list[int]:
        text, tags = [*self.source_prefix, *ids], []
        if moved := self.moved_tags:
            text, tags = [i for i in text if i not in moved], [i for i in text if i in moved]
        # Attention needs something to look at, even when an empty line is scored.
        return [*self.source_start, *text, *self.source_end, *tags] or [self.source.end_id]

    def frame_target(self, ids: Sequence[int]) -> list[int]:
        return [self.target.start_id, *self.target_prefix, *ids, self.target.end_id]

    @property
    def before_source(self) -> Ids:
        return (*self.source_start, *(i for i in self.source_prefix if i not in self.moved_tags))

    @property
    def after_source(self) -> Ids:
        return (*self.source_end, *(i for i in self.source_prefix if i in self.moved_tags))

    def source_places(self, ids: Sequence[int]) -> Sequence[int]:
        """The index in `frame_source(ids)` of each of `ids`."""
        start, text_length = len(self.before_source), sum(i not in self.moved_tags for i in ids)
        text_places, tag_places = count(start), count(start + text_length + len(self.after_source))
        return [next(tag_places if index in self.moved_tags else text_places) for index in ids]

    @cached_property
    def moved_tags(self) -> frozenset[int]:
        """The ids that go after a source's end, wherever they were written."""
        return frozenset(self.source.tags.values() if self.tags_last else ())
