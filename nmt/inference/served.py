"""A ctranslate2 or saved_model export, opened to translate text as its checkpoint does."""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nmt.config.schema import RunConfig
from nmt.console import warn
from nmt.corpus.pairs import Pair
from nmt.errors import UserError
from nmt.inference.alignments import Attended, with_unknowns_replaced
from nmt.inference.engines.ctranslate2 import CTranslate2Engine
from nmt.inference.lines import encode_sources, encode_targets, translation_of, warn_of_unused_keys
from nmt.inference.reranking import Candidate
from nmt.inference.terms import following_terms
from nmt.interop.description import is_export, is_saved_model, read_description
from nmt.tokens.codec import Codec
from nmt.tokens.prefixes import with_prefixes

if TYPE_CHECKING:
    from nmt.inference.engines.saved_model import SavedModelEngine


def open_export(path: Path) -> "Export | None":
    """None unless the folder is a ctranslate2 or saved_model export."""
    if is_saved_model(path):
        return _SavedModelExport(path)
    return Export(path) if is_export(path) else None


class Export:
    """CTranslate2's, unless a subclass says otherwise. The engine loads on first use, and stays."""

    path: Path
    step: int
    codec: Codec
    settings: dict[str, Any]  # plain data by section, as a checkpoint's

    def __init__(self, path: Path) -> None:
        self.path, self._folder = path, path.absolute()  # the caller may change directory
        self.step, self.codec, self.settings = read_description(path)
        self._exported_codec = self.codec

    def translate(
        self, lines: Sequence[str], config: RunConfig, codec: Codec | None = None
    ) -> list[str]:
        codec = codec or with_prefixes(self.codec, config.data)
        found = following_terms(lines, codec, config.params, partial(self._once, config))
        return [best.text for best, *_ in found]

    def _once(self, config: RunConfig, lines: Sequence[str], codec: Codec) -> list[list[Candidate]]:
        sources = encode_sources(lines, codec, config)
        found = iter(self._search([ids for ids in sources if ids], codec, config))

        def finished(line: str, hypothesis: Attended) -> Candidate:
            tokens = with_unknowns_replaced(hypothesis.ids, hypothesis.attention, line, codec)
            return Candidate(hypothesis.score, translation_of(line, tokens, codec))

        return [
            [finished(line, hypothesis) for hypothesis in next(found)]
            if ids
            else [Candidate(0, "")]
            for line, ids in zip(lines, sources, strict=True)
        ]

    def token_losses(
        self, pairs: Sequence[Pair], config: RunConfig, codec: Codec | None = None
    ) -> list[np.ndarray]:
        """For each pair, the negative log-probability of each target token and of the end."""
        codec = codec or with_prefixes(self.codec, config.data)
        sources = encode_sources([pair.source for pair in pairs], codec, config)
        targets = encode_targets(pairs, codec, config)
        return self._ctranslate2.token_losses(sources, targets, codec, config)

    def _search(
        self, sources: list[list[int]], codec: Codec, config: RunConfig
    ) -> list[list[Attended]]:
        warn_of_unused_keys(config.params, codec)
        return self._ctranslate2.translate(sources, codec, config)

    @cached_property
    def _ctranslate2(self) -> CTranslate2Engine:
        return CTranslate2Engine(self._folder, self.codec)


class _SavedModelExport(Export):
    def token_losses(
        self, pairs: Sequence[Pair], config: RunConfig, codec: Codec | None = None
    ) -> list[np.ndarray]:
        raise UserError(
            f"{self.path}: a saved_model only translates; to score, use its checkpoint, or export "
            "that as ctranslate2"
        )

    def _search(
        self, sources: list[list[int]], codec: Codec, config: RunConfig
    ) -> list[list[Attended]]:
        built_in = RunConfig.parse(self.settings).params
        changed = [
            f"params.{key}"
            for key in built_in.DECODING_KEYS
            if getattr(config.params, key) != getattr(built_in, key)
        ]
        changed += [
            f"data.{key}"
            for key in ("source_prefix", "target_prefix")
            if getattr(codec, key) != getattr(self._exported_codec, key)
        ]
        if changed:
            raise UserError(
                f"{', '.join(changed)}: cannot change, as the search is built into the saved_model "
                f"{self.path}; leave that out, or export it again with the new value"
            )
        if not self.settings["params"]:
            warn(f"{self.path} searches as it was exported, but does not record how")
        return self._engine.translate(sources, config.infer)

    @cached_property
    def _engine(self) -> "SavedModelEngine":
        from nmt.inference.engines.saved_model import SavedModelEngine

        return SavedModelEngine(self._folder, self.codec)
