"""Both sides' tokenizers, and the tokens that frame a sentence.

The model sees:

    source: source_start, source_prefix, text, source_end
    target: the start token, target_prefix, text, the end token

A codec also holds what a model was trained with, as plain data. `markup/`, `directions` and
`lexicons` work with that data, and `storage` writes and reads a codec.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import NamedTuple

from nmt.tokens.markup.markup import Markup
from nmt.tokens.markup.symbols import carried_pattern
from nmt.tokens.markup.terms import Glossary
from nmt.tokens.pieces import Pieces
from nmt.tokens.tokenizer import Files, Tokenizer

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
    lexicons: Mapping[str, Glossary] = field(default_factory=dict, compare=False)  # prefix_tokens

    @property
    def prefixes(self) -> tuple[Ids, Ids]:
        return self.source_prefix, self.target_prefix

    def with_prefix_ids(self, source: Ids, target: Ids) -> "Codec":
        return replace(self, source_prefix=source, target_prefix=target)

    @cached_property
    def prefix_tokens(self) -> str:
        """Both prefixes as text. It names a direction, even after the vocabulary has changed."""
        source = self.source.ids_to_tokens(self.source_prefix)
        target = self.target.ids_to_tokens(self.target_prefix)
        return " ".join(source + target)

    @cached_property
    def markup_in_use(self) -> Markup:
        """The markup for translating. If it protects placeholders, it also protects the characters
        that a pretrained model cannot copy."""
        if self.markup.patterns is None or not isinstance(self.target, Pieces):
            return self.markup
        tags = frozenset(self.source.tags)
        pattern = carried_pattern(self.source.alphabet, self.target.alphabet, self.unlearned, tags)
        return replace(self.markup, carried=pattern)

    def frame_source(self, ids: Sequence[int]) -> list[int]:
        text, tags = self._split_moved_tags((*self.source_prefix, *ids))
        # Attention needs something to look at, even when an empty line is scored.
        return [*self.source_start, *text, *self.source_end, *tags] or [self.source.end_id]

    def frame_target(self, ids: Sequence[int]) -> list[int]:
        return [self.target.start_id, *self.target_prefix, *ids, self.target.end_id]

    @property
    def before_source(self) -> Ids:
        """The ids that `frame_source` puts before a sentence."""
        prefix, _ = self._split_moved_tags(self.source_prefix)
        return (*self.source_start, *prefix)

    @property
    def after_source(self) -> Ids:
        """The ids that `frame_source` puts after a sentence."""
        _, tags = self._split_moved_tags(self.source_prefix)
        return (*self.source_end, *tags)

    def source_places(self, ids: Sequence[int]) -> Sequence[int]:
        """The index in `frame_source(ids)` of each of `ids`."""
        text, _ = self._split_moved_tags(ids)
        start = len(self.before_source)
        text_places = count(start)
        tag_places = count(start + len(text) + len(self.after_source))
        return [next(tag_places if index in self.moved_tags else text_places) for index in ids]

    @cached_property
    def moved_tags(self) -> frozenset[int]:
        """The ids that go after a source's end, wherever they were written."""
        return frozenset(self.source.tags.values() if self.tags_last else ())

    def _split_moved_tags(self, ids: Sequence[int]) -> tuple[Sequence[int], Sequence[int]]:
        moved = self.moved_tags
        if not moved:
            return ids, ()
        return [i for i in ids if i not in moved], [i for i in ids if i in moved]
