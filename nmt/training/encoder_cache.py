"""`train.cache_encoder`: a frozen encoder has no dropout, so it need read each source only once."""

import math
import os
import zlib
from collections.abc import Iterable
from functools import partial

import numpy as np
import tensorflow as tf

from nmt.batching.batch import Batch, Example, RowShape, make_batch
from nmt.blobs import BlobStore
from nmt.cache import Cache
from nmt.distributed.team import Team
from nmt.model.quantization import SCALE
from nmt.model.transformer import Transformer
from nmt.planning.plan import Plan

_FEW_ROWS = 1 / 4  # of a micro-batch


def _checksums(model: Transformer) -> list[int]:
    """Changes whenever the encoder's outputs would, but for those of new tokens."""
    names, weights = model.layout.encoder_names, model.weights | model.quantized
    own = (weight for name, weight in weights.items() if name.removesuffix(SCALE) in names)
    return [zlib.crc32(weight.numpy().view(np.uint8)) for weight in own]


def _open_store(plan: Plan, model: Transformer, team: Team) -> BlobStore:
    """Each worker of each run has its own, and a resumed one finds it again.

    An output's last bits depend on the row that it was first computed in. So a store that runs
    shared, or that a resumed run lacked, would change the weights by rounding.
    """
    cache, corpora = Cache(plan.config.data.cache_dir), plan.stream.mixture.corpora
    run = os.path.realpath(plan.config.model_dir or ".")
    key = [run, team.rank, model.dtype.name, _checksums(model)]
    tokens = sum(corpus.stats.source_tokens for corpus in corpora)
    needed = tokens * model.config.num_units * model.dtype.size
    folder, room = cache.workspace("encoder", key, needed * team.local_size, not plan.start.step)
    return BlobStore(folder / "outputs.sqlite", room // team.local_size)


class EncoderCache:
    def __init__(self, plan: Plan, model: Transformer, team: Team) -> None:
        """`model` has the kernels for inference, which take any number of rows uncompiled."""
        self.model, self.store = model, _open_store(plan, model, team)
        added = model.layout.added_rows_of(model.layout.embedding("source"))
        self._new_tokens = added.ids if added else ()
        ids = tf.TensorSpec([None, None], tf.int32)
        self._encode = tf.function(partial(model.encode, model.scope()), [ids] * 3, autograph=False)

    def with_memory(self, batch: Batch) -> Batch:
        """Gives the batch the encoder's output, except for some rows that it moves to the front.

        Those have a new token, whose embedding learns through the encoder. The step encodes none,
        a few or all of the rows, since each number of them is a program of its own.
        """
        is_used = (batch.source_segments > 0) & batch.weights.any(1, keepdims=True)
        has_new = (np.isin(batch.source_ids, self._new_tokens) & is_used).any(1)
        rows = len(has_new)
        encoded = next(n for n in (0, math.ceil(_FEW_ROWS * rows), rows) if n >= has_new.sum())
        if encoded == rows:
            return batch
        order = np.argsort(~has_new, kind="stable")
        batch, is_used = batch.take(order), is_used[order][encoded:]

        width, dtype = self.model.config.num_units, self.model.dtype.as_numpy_dtype
        memory = np.zeros((*is_used.shape, width), dtype)
        ids = batch.source_ids[encoded:][is_used]
        starts = np.flatnonzero(batch.source_positions[encoded:][is_used] == 0)
        sources = [source.tobytes() for source in np.split(ids, starts)[1:]]
        states = self._states(sources, is_used.shape[1])
        memory[is_used] = np.frombuffer(states, dtype).reshape(-1, width)
        return batch._replace(memory=memory)

    def _states(self, sources: list[bytes], length: int) -> bytes:
        """The sources' outputs, one after another."""
        found = self.store.get(sources)
        if missing := [source for source in dict.fromkeys(sources) if source not in found]:
            rows = _packed((np.frombuffer(source, np.int32) for source in missing), length)
            batch = make_batch(rows, RowShape(length, length))
            memory = self._encode(*batch.source)
            is_real = batch.source_segments > 0
            starts = np.flatnonzero(batch.source_positions[is_real] == 0)
            parts = np.split(memory.numpy()[is_real], starts)[1:]
            new = {source: part.tobytes() for source, part in zip(missing, parts, strict=True)}
            self.store.put(new)
            found |= new
        return b"".join(found[source] for source in sources)


def _packed(sources: Iterable[np.ndarray], length: int) -> list[list[Example]]:
    """Rows of at most `length` tokens, in the same order."""
    rows: list[list[Example]] = []
    room = 0
    for source in sources:
        if len(source) > room:
            rows.append([])
            room = length
        rows[-1].append(Example(source.tolist(), [0, 0]))
        room -= len(source)
    return rows
