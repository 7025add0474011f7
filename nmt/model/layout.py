"""The names, shapes and starting values of a Transformer's weights."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nmt.config.model import Architecture

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Layout:
    config: Architecture
    source_vocabulary_size: int
    target_vocabulary_size: int

    def embedding(self, side: str) -> str:
        """The name of the table that embeds the `source` or the `target` side."""
        return "embeddings/shared" if self.config.has_one_vocabulary else f"embeddings/{side}"

    @property
    def output_matrix(self) -> str:
        """The name of the [vocabulary, width] matrix that makes the logits."""
        tied = self.config.share_embeddings in ("all", "target")
        return self.embedding("target") if tied else "decoder/output/kernel"

    @property
    def shapes(self) -> dict[str, Shape]:
        config = self.config
        shapes: dict[str, Shape] = {
            self.embedding("source"): (self.source_vocabulary_size, config.num_units),
            self.embedding("target"): (self.target_vocabulary_size, config.num_units),
        }
        shapes.update(self._stack("encoder", config.encoder_layers, ["self"]))
        shapes.update(self._stack("decoder", config.decoder_layers, ["self", "cross"]))
        shapes[self.output_matrix] = (self.target_vocabulary_size, config.num_units)
        if config.output_layer_bias:
            shapes["decoder/output/bias"] = (self.target_vocabulary_size,)
        return shapes

    def _stack(self, name: str, layers: int, attentions: list[str]) -> Iterator[tuple[str, Shape]]:
        width, inner = self.config.num_units, self.config.ffn_inner_dim
        for layer in range(layers):
            for kind in attentions:
                path = f"{name}/layer_{layer}/{kind}_attention"
                yield from self._norm(path)
                for projection in ("query", "key", "value", "output"):
                    yield f"{path}/{projection}/kernel", (width, width)
                    # Softmax cancels a key bias. Its gradient would be pure rounding noise,
                    # which Adam turns into full-sized steps that differ from split to split.
                    if projection != "key":
                        yield f"{path}/{projection}/bias", (width,)
            path = f"{name}/layer_{layer}/ffn"
            yield from self._norm(path)
            for projection, shape in (("inner", (width, inner)), ("outer", (inner, width))):
                yield f"{path}/{projection}/kernel", shape
                yield f"{path}/{projection}/bias", shape[1:]
        if self.config.pre_norm:
            yield from self._norm(name)

    def _norm(self, path: str) -> Iterator[tuple[str, Shape]]:
        for name in ("gamma", "beta"):
            yield f"{path}/norm/{name}", (self.config.num_units,)


def initial_value(name: str, shape: Shape, seed: int) -> np.ndarray:
    """Draws a weight from the seed and its own name, so that it is the same on any machine."""
    if len(shape) == 1:
        return np.full(shape, name.endswith("gamma"), np.float32)
    random = np.random.default_rng([seed, zlib.crc32(name.encode())])
    if name.startswith("embeddings/"):
        values = random.standard_normal(shape, np.float32)
        values *= shape[1] ** -0.5
    else:  # Glorot uniform
        values = random.random(shape, np.float32)
        values -= 0.5
        values *= 2 * (6 / sum(shape)) ** 0.5
    return values


def loss_chunk_size(vocabulary_size: int) -> int:
    """The tokens whose logits are held at once: 8 MB of them, but enough for a fast product."""
    return min(max(2**21 // vocabulary_size, 128), 1024)
