import numpy as np
import tensorflow as tf

from nmt.config.schema import RunConfig
from nmt.decoding.decoder import Decoder
from nmt.decoding.search import Search
from nmt.interop.sources import open_model
from nmt.model.transformer import Transformer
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
        from nmt.batching.batch import Example, RowShape, make_batch

        batch = make_batch([[Example(source, target)]], RowShape(len(source), len(target) - 1))
        states = self.model.target_states(tf.nest.map_structure(tf.constant, batch))
        return np.asarray(self.model.logits(states))

    def search(self, lines):
        codec = self.codec
        search = Search(Decoder(self.model), codec.target, self.config.params, codec.target_prefix)
        return [found[0].ids for found in search.beam_search(self.framed(lines), 1)]
