"""The bytes that a micro-batch's program adds at its peak, counted from what its steps keep."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from nmt.batching.batch import RowShape
from nmt.model.layout import Layout, _whole_loss_chunk
from nmt.model.quantization import narrow_names

_SLACK = 1.05  # for small tensors, and gaps between the large ones
_RECOMPUTED_SLACK = 1.15  # a layer's tensors come and go, and leave more gaps
_SCRATCH = 2**22  # cuBLAS's


class _Sublayer(NamedTuple):
    """Numbers for each row."""

    layer: str
    kept: float  # from the forward pass to the backward one
    passing: float  # more, while its gradient is formed
    is_needed: bool  # whether any gradient passes through it


@dataclass(frozen=True)
class StepMemory:
    layout: Layout
    frozen: Collection[str]
    precision: str
    frozen_precision: str
    recompute: bool

    def peak(self, shape: RowShape, rows: int) -> int:
        """It comes in the loss, early in the backward pass, or at the embeddings' gradients."""
        width, size = self.layout.config.num_units, self._size
        sublayers = list(self._sublayers(shape))
        needed = [sublayer for sublayer in sublayers if sublayer.is_needed]
        passing = max(sublayer.passing for sublayer in sublayers)
        kept, copies = sum(sublayer.kept for sublayer in needed), sum(self._copies.values())
        if self.recompute:
            layers = dict.fromkeys(sublayer.layer for sublayer in needed)
            again = max((sum(s.kept for s in needed if s.layer == n) for n in layers), default=0)
            masks = 4 / size * (shape.source**2 + shape.source * shape.target + shape.target**2)
            passing = _RECOMPUTED_SLACK * (passing + again) + masks
            kept = sum(shape.source if "encoder" in n else shape.target for n in layers) * width
            copies = 0
        kept = rows * size * (kept + 2 * width * sum(shape)) + copies
        loss, matrix_gradient = self._loss(rows * shape.target)
        backward = rows * size * passing + matrix_gradient + self._widest_copy
        tables = {self.layout.embedding(side) for side in ("source", "target")}
        is_dense = self.layout.output_matrix in tables - set(self.frozen)
        last = (4 + size % 4) * self._count(self.layout.output_matrix) * is_dense
        return int(_SLACK * max(kept + loss, kept + backward, last)) + _SCRATCH

    @property
    def decoding_copies(self) -> int:
        """What a compiled search holds of the weights in the products' type."""
        return self._copy(self.layout.output_matrix)

    @property
    def _size(self) -> int:
        return 4 if self.precision == "float32" else 2

    @cached_property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        return self.layout.shapes

    @cached_property
    def _narrow(self) -> set[str]:
        return narrow_names(self.layout, self.frozen, self.frozen_precision)

    def _count(self, name: str) -> int:
        return math.prod(self._shapes[name])

    def _copy(self, name: str) -> int:
        """The bytes of a matrix in the products' type, unless it is held in that."""
        is_patched = bool(self.layout.added_rows_of(name))
        held = self.frozen_precision if name in self._narrow else "float32"
        return self._size * self._count(name) * (held != self.precision or is_patched)

    @cached_property
    def _copies(self) -> dict[str, int]:
        """Trained kernels are cast, and attention's are joined, once for both passes."""
        joined = ("/key/kernel", "/value/kernel", "self_attention/query/kernel")
        return {
            name: self._size * self._count(name) if name.endswith(joined) else self._copy(name)
            for name, shape in self._shapes.items()
            if "/layer_" in name and len(shape) == 2 and name not in self.frozen
        }

    @cached_property
    def _widest_copy(self) -> int:
        """What one layer's kernels take when it runs again, or else the largest kernel's copy."""
        names = [n for n in self._shapes if n.startswith("decoder/layer_0/") and "kernel" in n]
        return (sum if self.recompute else max)(map(self._copy, names))

    def _loss(self, tokens: int) -> tuple[int, int]:
        """What the loss holds, and what of that stays for the backward pass."""
        name, vocabulary = self.layout.output_matrix, self.layout.target_vocabulary_size
        chunk = _whole_loss_chunk(vocabulary, tokens)
        logits, size = self._size * chunk * vocabulary, self._size
        gradient = 0 if name in self.frozen else self._count(name)
        if chunk >= tokens:
            return self._copy(name) + logits + max(logits, size * gradient), size * gradient
        chunks = 2 * size * tokens * self.layout.config.num_units
        return self._copy(name) + 2 * logits + 4 * gradient + chunks, 4 * gradient

    def _sublayers(self, shape: RowShape) -> Iterator[_Sublayer]:
        config, (source, target) = self.layout.config, shape
        trained = [name for name in self._shapes if name not in self.frozen]
        paths = {name.rsplit("/", 2)[0] for name in trained}
        encoder_learns = False
        for stack, side, length in (("encoder", "source", source), ("decoder", "target", target)):
            is_needed = any(name.startswith(self.layout.embedding(side)) for name in trained)
            is_needed |= f"{stack}/position_bias/table" in trained
            kinds = ["self_attention", *["cross_attention"] * (stack == "decoder"), "ffn"]
            for index in range(getattr(config, f"{stack}_layers")):
                for kind in kinds:
                    path = f"{(layer := f'{stack}/layer_{index}')}/{kind}"
                    is_needed |= path in paths or kind == "cross_attention" and encoder_learns
                    keys = source if kind == "cross_attention" else length
                    sizes = (
                        self._ffn(path, length)
                        if kind == "ffn"
                        else self._attention(path, length, keys)
                    )
                    yield _Sublayer(layer, *sizes, is_needed)
            encoder_learns = is_needed

    def _learns(self, path: str) -> bool:
        """Whether the inputs of this product are kept for a gradient."""
        return f"{path}/kernel" not in self.frozen or f"{path}/lora_a" in self._shapes

    def _ffn(self, path: str, length: int) -> tuple[float, float]:
        config, rank = self.layout.config, self.layout.adapters.rank
        inners = 1 + config.gated_ffn
        if config.gated_ffn or config.activation != "relu":
            inners += self._learns(f"{path}/outer")
        states = config.num_units * (1 + self._learns(f"{path}/inner"))
        kept = states + inners * config.ffn_inner_dim + (2 + config.gated_ffn) * rank
        passing = (1 + config.gated_ffn) * config.ffn_inner_dim + 2 * config.num_units
        return length * kept, length * passing

    def _attention(self, path: str, queries: int, keys: int) -> tuple[float, float]:
        config, rank = self.layout.config, self.layout.adapters.rank
        heads, width = config.num_heads * config.depth, config.num_units
        scores, sums = config.num_heads * queries * keys, 8 / self._size * config.num_heads
        states = width * (1 + self._learns(f"{path}/query"))
        by_query = states + heads * (2 + config.qk_norm + self._learns(f"{path}/output"))
        kept = queries * (by_query + sums + 4 * rank) + keys * heads * (2 + config.qk_norm)
        if config.maximum_relative_position and "self" in path:
            scores += scores // 4
        return kept + 2 * scores, scores + 3 * queries * heads
