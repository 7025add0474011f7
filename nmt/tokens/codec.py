"""Both sides' tokenizers, with the tokens that frame a sentence."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

from nmt.config.data import Tokenization
from nmt.tokens.markup.markup import Markup
from nmt.tokens.markup.symbols import pattern_of
from nmt.tokens.markup.terms import Glossary
from nmt.tokens.pieces import Pieces
from nmt.tokens.splitters import Splitter
from nmt.tokens.subwords import Subwords
from nmt.tokens.tokenizer import Files, Tokenizer
from nmt.tokens.words import Words, load_vocabulary

_FRAMES = ("source_start", "source_end", "source_prefix", "target_prefix")
_HUB, LEXICONS_FILE = "hub.", "lexicons.json"


class TrainedDirection(NamedTuple):
    """A direction that a model was trained in."""

    source: str | None
    target: str | None
    source_prefix: tuple[int, ...]
    target_prefix: tuple[int, ...]

    @classmethod
    def restore(cls, stored: Sequence[Any]) -> "TrainedDirection":
        return cls(stored[0], stored[1], tuple(stored[2]), tuple(stored[3]))


@dataclass(frozen=True)
class Codec:
    source: Tokenizer
    target: Tokenizer
    source_start: tuple[int, ...] = ()
    source_end: tuple[int, ...] = ()
    source_prefix: tuple[int, ...] = ()
    target_prefix: tuple[int, ...] = ()
    # A Hugging Face model's config and tokenizer files, kept for its export.
    hub_files: Files = field(default_factory=dict, compare=False)
    tags_last: bool = False  # NLLB's `legacy_behaviour`: a source's language tag follows its end
    markup: Markup = Markup()
    directions: tuple[TrainedDirection, ...] = ()
    unlearned: str = ""  # added characters that training showed too seldom for it to copy them
    lexicons: Mapping[str, Glossary] = field(default_factory=dict, compare=False)  # by prefixes

    @property
    def before_source(self) -> tuple[int, ...]:
        return (*self.source_start, *self._part_tags(self.source_prefix)[0])

    @property
    def after_source(self) -> tuple[int, ...]:
        return (*self.source_end, *self._part_tags(self.source_prefix)[1])

    @cached_property
    def moved_tags(self) -> frozenset[int]:
        """The ids that go after a source's end, wherever they were written."""
        source = self.source
        return frozenset(
            source.tags.values() if self.tags_last and isinstance(source, Pieces) else ()
        )

    @cached_property
    def markup_in_use(self) -> Markup:
        """With placeholders, what the model cannot be trusted to copy is carried over as one."""
        markup, source, target = self.markup, self.source, self.target
        if markup.patterns is None or not isinstance(target, Pieces):
            return markup
        tags = source.tags if isinstance(source, Pieces) else ()
        carried = pattern_of(source.tokens(), target.tokens(), self.unlearned, tags)
        return replace(markup, carried=carried)

    @cached_property
    def without_terms(self) -> "Codec":
        """Kept, since each new codec reads its vocabularies again for `markup_in_use`."""
        return replace(self, markup=replace(self.markup, glossary=Glossary()))

    @cached_property
    def prefix_tokens(self) -> str:
        """They tell the directions apart, and unlike ids they outlast a change of vocabulary."""
        sides = (self.source, self.source_prefix), (self.target, self.target_prefix)
        return " ".join(side.tokens()[index] for side, prefix in sides for index in prefix)

    @cached_property
    def lexicon(self) -> Markup | None:
        """Has this direction's words as its terms, except where the glossary says otherwise."""
        if (words := self.lexicons.get(self.prefix_tokens)) is None:
            return None
        terms = self.markup.glossary or Glossary()
        return replace(self.markup, glossary=words.overridden_by(terms))

    def frame_source(self, ids: Sequence[int]) -> list[int]:
        text, tags = self._part_tags((*self.source_prefix, *ids))
        # Attention needs something to look at, even when an empty line is scored.
        return [*self.source_start, *text, *self.source_end, *tags] or [self.source.end_id]

    def _part_tags(self, ids: Sequence[int]) -> tuple[Sequence[int], Sequence[int]]:
        if not (moved := self.moved_tags):
            return ids, ()
        return [i for i in ids if i not in moved], [i for i in ids if i in moved]

    def source_places(self, ids: Sequence[int]) -> Sequence[int]:
        """Where `frame_source` puts each of these tokens."""
        before, moved = len(self.before_source), self.moved_tags
        tags = sum(index in moved for index in ids)
        of_text, of_tags = count(before), count(before + len(ids) - tags + len(self.after_source))
        return [next(of_tags if index in moved else of_text) for index in ids]

    def frame_target(self, ids: Sequence[int]) -> list[int]:
        return [self.target.start_id, *self.target_prefix, *ids, self.target.end_id]

    def store(self) -> tuple[dict[str, Any], Files]:
        joint = self.source is self.target
        source, source_files = self.source.store("subwords" if joint else "source")
        target, target_files = self.target.store("subwords" if joint else "target")
        frames = {"source_start": list(self.source_start), "source_end": list(self.source_end)}
        later: dict[str, Any] = {
            key: list(getattr(self, key))
            for key in ("source_prefix", "target_prefix", "hub_files")
            if getattr(self, key)
        }
        later |= {"tags_last": True} if self.tags_last else {}
        later |= {"directions": list(self.directions)} if self.directions else {}
        later |= {"unlearned": self.unlearned} if self.unlearned else {}
        files = source_files | target_files
        wording, wording_files = self.store_wording()
        files |= wording_files
        files |= {_HUB + name: content for name, content in self.hub_files.items()}
        return {"source": source, "target": target, **frames, **later, **wording}, files

    def store_wording(self) -> tuple[dict[str, Any], Files]:
        """The markup and the lexicons."""
        keys: dict[str, Any] = {}
        files: Files = {}
        if self.markup:
            keys["markup"], files = self.markup.store()
        if self.lexicons:
            links = {prefixes: words.terms for prefixes, words in self.lexicons.items()}
            keys["lexicons"] = LEXICONS_FILE
            files[LEXICONS_FILE] = json.dumps(links, ensure_ascii=False).encode()
        return keys, files

    def with_wording(self, keys: dict[str, Any], read: Callable[[str], bytes]) -> "Codec":
        links = json.loads(read(keys["lexicons"])) if "lexicons" in keys else {}
        lexicons = {prefixes: Glossary(words) for prefixes, words in links.items()}
        markup = Markup.restore(keys.get("markup", {}), read)
        return replace(self, markup=markup, lexicons=lexicons)

    @classmethod
    def restore(cls, description: dict[str, Any], read: Callable[[str], bytes]) -> "Codec":
        source = _restore_tokenizer(description["source"], read)
        joint = description["source"] == description["target"]
        target = source if joint else _restore_tokenizer(description["target"], read)
        frames: dict[str, Any] = {key: tuple(description.get(key, ())) for key in _FRAMES}
        hub_files = {name: read(_HUB + name) for name in description.get("hub_files", ())}
        tags_last = description.get("tags_last", False)
        known = tuple(map(TrainedDirection.restore, description.get("directions", ())))
        return cls(
            source,
            target,
            **frames,
            hub_files=hub_files,
            tags_last=tags_last,
            directions=known,
            unlearned=description.get("unlearned", ""),
        ).with_wording(description, read)

    @cached_property
    def identity(self) -> list[object]:
        description, files = replace(self, lexicons={}).store()  # they change no token
        return [
            description,
            {name: hashlib.sha256(data).hexdigest() for name, data in files.items()},
        ]


def _restore_tokenizer(description: dict[str, Any], read: Callable[[str], bytes]) -> Tokenizer:
    if description["kind"] == "subwords":
        return Subwords(read(description["model"]))
    if description["kind"] == "pieces":
        return Pieces.restore(description, read)
    splitter = Splitter(Tokenization.parse(description["tokenization"]), read)
    return Words(splitter, load_vocabulary(read(description["vocabulary"])))
