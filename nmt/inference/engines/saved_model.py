"""Runs a saved_model export as its user would."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tensorflow as tf

from nmt.config.schema import Batching
from nmt.errors import UserError
from nmt.inference.alignments import Attended
from nmt.inference.batching import Batcher
from nmt.tokens.codec import Codec


@contextmanager
def plain_name(folder: Path) -> Iterator[str]:
    """Another name for `folder`, as TensorFlow reads `[1]`, `*`, `?` and `\\` as patterns."""
    with tempfile.TemporaryDirectory() as scratch:
        (link := Path(scratch, "model")).symlink_to(folder.absolute())
        yield str(link)


class SavedModelEngine:
    def __init__(self, folder: Path, codec: Codec) -> None:
        with plain_name(folder) as name:
            try:
                self._loaded = tf.saved_model.load(name)
                self._serve = self._loaded.signatures["serving_default"]
            except Exception as error:  # a damaged file can raise anything
                cause = str(error).strip().split("\n")[0].replace(name, str(folder))
                raise UserError(
                    f"TensorFlow cannot load {folder} ({cause}); copy it again"
                ) from None
        self._source = codec.source.tokens()
        self._ids = {token.encode(): index for index, token in enumerate(codec.target.tokens())}

    def translate(
        self, sources: Sequence[Sequence[int]], batching: Batching
    ) -> list[list[Attended]]:
        """The hypotheses for each source, best first."""
        batcher = Batcher(batching, allowance=2**31)  # its memory is unknown, so items are counted
        return batcher.map(self._search, sources, [len(ids) or 1 for ids in sources], lambda _: 1)

    def _search(self, sources: list[Sequence[int]]) -> list[list[Attended]]:
        longest = max(map(len, sources))
        tokens = [[self._source[i] for i in ids] + [""] * (longest - len(ids)) for ids in sources]
        lengths = list(map(len, sources))
        outputs = self._serve(tokens=tf.constant(tokens, tf.string), length=tf.constant(lengths))
        best = {key: np.asarray(values) for key, values in outputs.items()}

        def found(row: int, rank: int) -> Attended:
            score, length = float(best["log_probs"][row, rank]), best["length"][row, rank]
            if "ids" not in best:
                return Attended(score, [self._ids[t] for t in best["tokens"][row, rank, :length]])
            # It saw <unk> for the source's unknown tokens, so our caller replaces them anew.
            shares = best["alignment"][row, rank, :length, : lengths[row]]
            return Attended(score, best["ids"][row, rank, :length].tolist(), shares)

        rows, ranks = map(range, best["length"].shape)
        return [[found(row, rank) for rank in ranks] for row in rows]
