from functools import cached_property

import numpy as np
import tensorflow as tf

from nmt.batching.batch import Example, RowShape, make_batch
from nmt.config.schema import RunConfig
from nmt.inference.engines.checkpoint import CheckpointEngine
from nmt.inference.pipeline import Pipeline
from nmt.interop.sources import open_model
from nmt.model.transformer import Transformer
from nmt.runtime.backend import current_backend
from nmt.tokens.prefixes import with_prefixes

LENGTH = 12


class Opened:
    """A model as the verbs open it, and what it computes."""

    def __init__(self, source, params=(), **data):
        params = {"maximum_decoding_length": LENGTH, **dict(params)}
        self.config = RunConfig.parse({"data": data, "params": params})
        self.stored = open_model(str(source), self.config)
        self.codec = self.stored.codec = with_prefixes(self.stored.codec, self.config.data)
        self.model = Transformer(self.stored.layout, self.stored.weight)

    def framed(self, lines):
        return [self.codec.frame_source(ids) for ids in self.codec.source.encode(lines)]

    def logits(self, source, target):
        """Teacher-forced, through the path that training takes."""
        batch = make_batch([[Example(source, target)]], RowShape(len(source), len(target) - 1))
        states = self.model.target_states(tf.nest.map_structure(tf.constant, batch))
        return np.asarray(self.model.logits(states))

    @cached_property
    def engine(self):
        return CheckpointEngine(self.model, "float32", 2**40, current_backend())

    def pipeline(self, engine=None):
        return Pipeline(engine or self.engine, self.codec, self.config)

    def search(self, lines, engine=None):
        """The ids of each line's best translation."""
        sources = self.codec.source.encode(lines)
        found = (engine or self.engine).search(sources, range(len(lines)), self.codec, self.config)
        return [best.ids for best, *_ in found]
