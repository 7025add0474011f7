"""Both sides' tokenizers, with the tokens that frame a sentence."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nmt.config.data import Tokenization
from nmt.data.splitters import Splitter
from nmt.data.subwords import Subwords
from nmt.data.tokenizer import Files, Tokenizer
from nmt.data.words import Words, load_vocabulary


@dataclass(frozen=True)
class Codec:
    source: Tokenizer
    target: Tokenizer
    source_start: tuple[int, ...] = ()
    source_end: tuple[int, ...] = ()

    def frame_source(self, ids: Sequence[int]) -> list[int]:
        # Attention needs something to look at, even when an empty line is scored.
        return [*self.source_start, *ids, *self.source_end] or [self.source.end_id]

    def frame_target(self, ids: Sequence[int]) -> list[int]:
        return [self.target.start_id, *ids, self.target.end_id]

    def store(self) -> tuple[dict[str, Any], Files]:
        joint = self.source is self.target
        source, source_files = self.source.store("subwords" if joint else "source")
        target, target_files = self.target.store("subwords" if joint else "target")
        frames = {"source_start": list(self.source_start), "source_end": list(self.source_end)}
        return {"source": source, "target": target, **frames}, source_files | target_files

    @classmethod
    def restore(cls, description: dict[str, Any], read: Callable[[str], bytes]) -> "Codec":
        source = _restore_tokenizer(description["source"], read)
        joint = description["source"] == description["target"]
        target = source if joint else _restore_tokenizer(description["target"], read)
        return cls(
            source, target, *(tuple(description[key]) for key in ("source_start", "source_end"))
        )

    @cached_property
    def identity(self) -> list[object]:
        description, files = self.store()
        return [
            description,
            {name: hashlib.sha256(data).hexdigest() for name, data in files.items()},
        ]


def _restore_tokenizer(description: dict[str, Any], read: Callable[[str], bytes]) -> Tokenizer:
    if description["kind"] == "subwords":
        return Subwords(read(description["model"]))
    splitter = Splitter(Tokenization.parse(description["tokenization"]), read)
    return Words(splitter, load_vocabulary(read(description["vocabulary"])))
