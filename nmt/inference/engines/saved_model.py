"""Runs a saved_model export. Its search and prefixes are built in."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf

from nmt.batching.batch import Example
from nmt.config.schema import Batching, RunConfig
from nmt.console import warn
from nmt.errors import UserError
from nmt.inference.engines.base import Engine, Hypothesis, IdPair, Ids, framed
from nmt.inference.engines.batcher import Batcher
from nmt.interop.to_saved_model import plain_name
from nmt.tokens.codec import SIDES, Codec


class SavedModelEngine(Engine):
    def __init__(self, folder: Path, codec: Codec, settings: dict[str, Any]) -> None:
        """`codec` and `settings` are those that it was exported with."""
        with plain_name(folder) as name:
            try:
                self._loaded = tf.saved_model.load(name)  # it owns the weights
                self._serve = self._loaded.signatures["serving_default"]
            except Exception as error:  # a damaged file can raise anything
                cause = str(error).strip().split("\n")[0].replace(name, str(folder))
                raise UserError(f"cannot load {folder} ({cause}); copy it again") from None
        self.can_score = "score" in self._loaded.signatures
        self._folder, self._codec, self._settings = folder, codec, settings
        self._source = codec.source.tokens()
        self._ids = {token.encode(): index for index, token in enumerate(codec.target.tokens())}
        self._batcher = Batcher(allowance=2**31)  # its memory is unknown, so items are counted

    def check_search(self, codec: Codec, config: RunConfig) -> None:
        built_in, infer = RunConfig.parse(self._settings).params, config.infer
        changed = [
            f"params.{key}"
            for key in built_in.DECODING_KEYS
            if getattr(config.params, key) != getattr(built_in, key)
        ]
        for key in ("source_prefix", "target_prefix"):
            if getattr(codec, key) != getattr(self._codec, key):
                changed.append(f"data.{key}")
        if infer.n_best > 1 and infer.n_best > self._hypothesis_count:
            changed.append("infer.n_best")
        if infer.with_alignments and "alignment" not in self._serve.structured_outputs:
            changed.append("infer.with_alignments")
        if changed:
            raise UserError(
                f"{', '.join(changed)}: cannot change, as the search is built into the saved_model "
                f"{self._folder}; leave that out, or export it again with the new value"
            )
        if not self._settings["params"]:
            warn(f"{self._folder} searches as it was exported, but does not record how")

    def token_losses(
        self, pairs: Sequence[IdPair], codec: Codec, batching: Batching
    ) -> list[np.ndarray]:
        if not self.can_score:
            raise UserError(f"{self._folder}: this saved_model cannot score; export it again")

        def score(batch: list[Example]) -> list[np.ndarray]:
            inputs = {}
            for side in SIDES:
                rows = tf.ragged.constant([getattr(example, side) for example in batch], tf.int32)
                inputs[f"{side}_ids"] = rows.to_tensor(-1)
            log_probs = self._loaded.signatures["score"](**inputs)["log_probs"].numpy()
            ends = (len(example.target) - 1 for example in batch)
            first = len(codec.target_prefix)
            return [-row[first:end] for row, end in zip(log_probs, ends, strict=True)]

        examples = framed(pairs, codec)
        lengths = [max(len(example.source), len(example.target)) for example in examples]
        return self._batcher.map(score, examples, lengths, batching, lambda _: 1)

    def attention(self, pairs: Sequence[IdPair], codec: Codec, batching: Batching) -> NoReturn:
        raise UserError(
            f"{self._folder}: a saved_model aligns only its own translations; use its checkpoint, "
            "or export that as ctranslate2"
        )

    def search(
        self, sources: Sequence[Ids], seeds: Sequence[int], codec: Codec, config: RunConfig
    ) -> list[list[Hypothesis]]:
        lengths = list(map(len, sources))
        return self._batcher.map(self._search, sources, lengths, config.infer, lambda _: 1)

    @cached_property
    def _hypothesis_count(self) -> int:
        """The export does not record it, so one token is translated to find out."""
        (hypotheses,) = self._search([[self._codec.source.unknown_id]])
        return len(hypotheses)

    def _search(self, sources: list[Ids]) -> list[list[Hypothesis]]:
        lengths = list(map(len, sources))
        longest = max(lengths)
        tokens = [[self._source[i] for i in ids] + [""] * (longest - len(ids)) for ids in sources]
        served = self._serve(tokens=tf.constant(tokens), length=tf.constant(lengths))
        outputs = {key: np.asarray(values) for key, values in served.items()}

        def hypothesis(row: int, rank: int) -> Hypothesis:
            length, attention = outputs["length"][row, rank], None
            # It saw <unk> for the source's unknown words, so the pipeline must replace them anew.
            if "ids" in outputs:
                ids = outputs["ids"][row, rank, :length].tolist()
            else:
                ids = [self._ids[token] for token in outputs["tokens"][row, rank, :length]]
            if "alignment" in outputs:
                attention = outputs["alignment"][row, rank, :length, : lengths[row]]
            return Hypothesis(float(outputs["log_probs"][row, rank]), ids, attention)

        rows, ranks = outputs["length"].shape
        return [[hypothesis(row, rank) for rank in range(ranks)] for row in range(rows)]
