"""The benchmark's model, as OpenNMT-tf loads it. $SHAPE holds its sizes as JSON."""

import json
import os
from typing import Any

from opennmt import inputters, models


def model() -> Any:
    shape = json.loads(os.environ["SHAPE"])
    embedders = [inputters.WordEmbedder(shape["num_units"]) for _ in range(2)]
    sharing = models.EmbeddingsSharingLevel.ALL
    return models.Transformer(
        *embedders, **shape, attention_dropout=0, ffn_dropout=0, share_embeddings=sharing
    )
