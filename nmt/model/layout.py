"""The names, shapes and starting values of a Transformer's weights."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nmt.config.model import Architecture
from nmt.model.added_rows import AddedRows

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Adapters:
    """LoRA's factors, beside the kernels that they adapt."""

    kernels: tuple[str, ...] = ()
    rank: int = 0
    scale: float = 1

    def factors(self, kernel: str) -> tuple[str, str]:
        """The names of A [inputs, rank] and B [rank, outputs]."""
        path = kernel.removesuffix("kernel")
        return f"{path}lora_a", f"{path}lora_b"

    @property
    def names(self) -> list[str]:
        return [name for kernel in self.kernels for name in self.factors(kernel)]


@dataclass(frozen=True)
class Layout:
    """All that decides which weights a model has."""

    config: Architecture
    source_vocabulary_size: int
    target_vocabulary_size: int
    adapters: Adapters = Adapters()
    added_rows: tuple[AddedRows, ...] = ()

    @property
    def plain(self) -> "Layout":
        """The layout as it is saved, with LoRA's factors and the added rows merged in."""
        return replace(self, adapters=Adapters(), added_rows=())

    def added_rows_of(self, table: str) -> AddedRows | None:
        return next((rows for rows in self.added_rows if rows.table == table), None)

    def embedding(self, side: str) -> str:
        """The name of the table that embeds the `source` or the `target` side."""
        return "embeddings/shared" if self.config.has_one_vocabulary else f"embeddings/{side}"

    @property
    def output_matrix(self) -> str:
        """The name of the [vocabulary, width] matrix that makes the logits."""
        tied = self.config.share_embeddings in ("all", "target")
        return self.embedding("target") if tied else "decoder/output/kernel"

    @property
    def encoder_names(self) -> set[str]:
        """The weights that decide the encoder's output, but for the rows of new tokens."""
        own = {name for name in self.shapes if name.startswith("encoder/")}
        return own | {self.embedding("source")}

    @property
    def tables(self) -> dict[str, str]:
        """The weights that have a row for each token, with the side of their vocabulary."""
        tables = {self.embedding(side): side for side in ("source", "target")}
        tables[self.output_matrix] = "target"
        return tables | ({"decoder/output/bias": "target"} if self.config.output_layer_bias else {})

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
        for kernel in self.adapters.kernels:
            down, up = self.adapters.factors(kernel)
            inputs, outputs = shapes[kernel]
            shapes |= {down: (inputs, self.adapters.rank), up: (self.adapters.rank, outputs)}
        return shapes | {rows.name: (len(rows.ids), config.num_units) for rows in self.added_rows}

    def is_zeroed_kernel(self, name: str) -> bool:
        """Whether the weight starts at zero because of `zero_init_outputs`."""
        ends_sublayer = name.endswith(("attention/output/kernel", "ffn/outer/kernel"))
        return ends_sublayer and self.config.zero_init_outputs

    def first_value(self, name: str, shape: Shape, seed: int) -> np.ndarray:
        if self.is_zeroed_kernel(name):
            return np.zeros(shape, np.float32)
        return initial_value(name, shape, seed)

    def _stack(self, name: str, layers: int, attentions: list[str]) -> Iterator[tuple[str, Shape]]:
        config = self.config
        width, inner, heads = config.num_units, config.ffn_inner_dim, config.num_heads
        for layer in range(layers):
            for kind in attentions:
                path = f"{name}/layer_{layer}/{kind}_attention"
                yield from self._norm(path)
                for projection in ("query", "key", "value"):
                    yield from self._dense(f"{path}/{projection}", width, heads * config.depth)
                yield from self._dense(f"{path}/output", heads * config.depth, width)
                if kind == "self" and config.maximum_relative_position:
                    distances = 2 * config.maximum_relative_position + 1
                    yield f"{path}/relative/keys", (distances, config.depth)
                    yield f"{path}/relative/values", (distances, config.depth)
            path = f"{name}/layer_{layer}/ffn"
            yield from self._norm(path)
            yield from self._dense(f"{path}/inner", width, inner)
            if config.gated_ffn:
                yield from self._dense(f"{path}/linear", width, inner)
            yield from self._dense(f"{path}/outer", inner, width)
        if config.pre_norm:
            yield from self._norm(name)
        if config.position_buckets:
            yield f"{name}/position_bias/table", (config.position_buckets, heads)

    def _dense(self, path: str, inputs: int, outputs: int) -> Iterator[tuple[str, Shape]]:
        yield f"{path}/kernel", (inputs, outputs)
        # Softmax cancels a key bias. Its gradient would be pure rounding noise,
        # which Adam turns into full-sized steps that differ from split to split.
        if self.config.linear_bias and not path.endswith("/key"):
            yield f"{path}/bias", (outputs,)

    def _norm(self, path: str) -> Iterator[tuple[str, Shape]]:
        yield f"{path}/norm/gamma", (self.config.num_units,)
        if not self.config.rms_norm:
            yield f"{path}/norm/beta", (self.config.num_units,)


def initial_value(name: str, shape: Shape, seed: int) -> np.ndarray:
    """Draws a weight in NumPy from the seed and its name, so that it is the same on any device."""
    if name.endswith("gamma"):
        return np.ones(shape, np.float32)
    if len(shape) == 1 or name.endswith("lora_b"):
        return np.zeros(shape, np.float32)
    random = np.random.default_rng([seed, zlib.crc32(name.encode())])
    if name.startswith("embeddings/"):  # N(0, 1 / width), which the model scales by √width
        values = random.standard_normal(shape, np.float32)
        values *= shape[1] ** -0.5
    else:  # Glorot uniform
        values = random.random(shape, np.float32)
        values -= 0.5
        values *= 2 * (6 / sum(shape)) ** 0.5
    return values
