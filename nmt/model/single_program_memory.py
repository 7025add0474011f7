"""The bytes that a training step adds at its peak, counted from what `GpuKernels` keep."""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from nmt.batching.batch import RowShape
from nmt.model.layout import Layout
from nmt.model.quantization import quantized_names

_SLACK = 1.05  # for small tensors, and gaps between the large ones
_RECOMPUTED_SLACK = 1.15  # a layer's tensors come and go, and leave more gaps
_CUBLAS_SCRATCH = 2**22
_JOINED_KERNELS = "/key/kernel", "/value/kernel", "self_attention/query/kernel"


def loss_chunk_size(vocabulary: int, tokens: int) -> int:
    """The tokens whose logits a GPU holds at once: even chunks of up to 134 million logits.

    They are large, since each chunk moves the whole matrix's gradient. Tensor cores take eights.
    """
    chunks = math.ceil(tokens / max(2**27 // vocabulary, 128))
    return 8 * math.ceil(tokens / (8 * chunks))


class _Sublayer(NamedTuple):
    layer: str
    kept: int  # activations for each row, from the forward pass to the backward one
    temporary: int  # more of them, while its gradient is formed
    has_gradient: bool  # whether any passes through it


class StepMemory:
    def __init__(
        self,
        layout: Layout,
        frozen: Collection[str],
        precision: str,
        frozen_precision: str,
        recompute: bool,
    ) -> None:
        self.layout, self.frozen, self.recompute = layout, frozen, recompute
        self.precision, self.frozen_precision = precision, frozen_precision
        self.activation_bytes = 4 if precision == "float32" else 2
        self._shapes = layout.shapes
        self._quantized = quantized_names(layout, frozen, frozen_precision)

    def peak(self, shape: RowShape, rows: int) -> int:
        """It comes in the loss, early in the backward pass, or at the embeddings' gradients."""
        kept, temporary = self._activations(shape)
        kept += 2 * self.layout.config.num_units * sum(shape)  # the ends of the two stacks
        kept_bytes = rows * self.activation_bytes * kept + self._kept_kernels()
        loss, matrix_gradient = self._loss(rows * shape.target)
        backward = rows * self.activation_bytes * temporary + matrix_gradient
        backward += self._temporary_kernels()
        peak = max(kept_bytes + loss, kept_bytes + backward, self._tied_gradient())
        return int(_SLACK * peak) + _CUBLAS_SCRATCH

    def converted_bytes(self, name: str) -> int:
        """The size of a matrix's copy in the activations' type; 0 if it needs none."""
        stored = self.frozen_precision if name in self._quantized else "float32"
        if stored == self.precision and not self.layout.added_rows_of(name):
            return 0
        return self.activation_bytes * self._count(name)

    def _count(self, name: str) -> int:
        return math.prod(self._shapes[name])

    def _kept_kernels(self) -> int:
        """Trained kernels are converted, and attention's are joined, once for both passes."""
        if self.recompute:
            return 0
        total = 0
        for name, shape in self._shapes.items():
            if "/layer_" in name and len(shape) == 2 and name not in self.frozen:
                joined = self.activation_bytes * self._count(name)
                total += joined if name.endswith(_JOINED_KERNELS) else self.converted_bytes(name)
        return total

    def _temporary_kernels(self) -> int:
        """The copies of a whole layer's kernels if it is recomputed, or else of the largest."""
        names = [n for n in self._shapes if n.startswith("decoder/layer_0/") and "kernel" in n]
        copies = [self.converted_bytes(name) for name in names]
        return sum(copies) if self.recompute else max(copies)

    def _tied_gradient(self) -> int:
        """An output matrix that embeds too has a float32 gradient, beside any in half precision."""
        name = self.layout.output_matrix
        if name in self.frozen or not name.startswith("embeddings/"):
            return 0
        return self._count(name) * (4 if self.precision == "float32" else 4 + 2)

    def _loss(self, tokens: int) -> tuple[int, int]:
        """The bytes that the loss holds, and those of them that stay for the backward pass."""
        name, vocabulary = self.layout.output_matrix, self.layout.target_vocabulary_size
        chunk, matrix = loss_chunk_size(vocabulary, tokens), self.converted_bytes(name)
        logits = self.activation_bytes * chunk * vocabulary
        trained = 0 if name in self.frozen else self._count(name)
        if chunk >= tokens:  # the matrix's gradient is one product, not a float32 sum
            gradient = self.activation_bytes * trained
            return matrix + logits + max(logits, gradient), gradient
        chunked_states = 2 * self.activation_bytes * tokens * self.layout.config.num_units
        return matrix + 2 * logits + 4 * trained + chunked_states, 4 * trained

    def _activations(self, shape: RowShape) -> tuple[int, float]:
        """How many the layers keep for each row, and how many more the backward pass needs."""
        sublayers, (source, target) = list(self._sublayers(shape)), shape
        temporary: float = max(sublayer.temporary for sublayer in sublayers)
        by_layer: Counter[str] = Counter()
        for sublayer in sublayers:
            if sublayer.has_gradient:
                by_layer[sublayer.layer] += sublayer.kept
        if not self.recompute:
            return by_layer.total(), temporary
        tokens = sum(source if layer.startswith("encoder") else target for layer in by_layer)
        largest_layer = max(by_layer.values(), default=0)
        masks = 4 / self.activation_bytes * (source**2 + source * target + target**2)
        temporary = _RECOMPUTED_SLACK * (temporary + largest_layer) + masks
        return tokens * self.layout.config.num_units, temporary

    def _sublayers(self, shape: RowShape) -> Iterator[_Sublayer]:
        """In their order. A gradient passes through all that follow a trained weight."""
        config, (source, target) = self.layout.config, shape
        trained = {name for name in self._shapes if name not in self.frozen}
        trained_sublayers = {name.rsplit("/", 2)[0] for name in trained}

        def starts_trained(stack: str, side: str) -> bool:
            inputs = self.layout.embedding(side), f"{stack}/position_bias/table"
            return any(name.startswith(inputs) for name in trained)

        in_encoder = starts_trained("encoder", "source")
        for layer in (f"encoder/layer_{index}" for index in range(config.encoder_layers)):
            path = f"{layer}/self_attention"
            in_encoder |= path in trained_sublayers
            yield _Sublayer(layer, *self._attention(path, source, source), in_encoder)
            in_encoder |= f"{layer}/ffn" in trained_sublayers
            yield _Sublayer(layer, *self._ffn(f"{layer}/ffn", source), in_encoder)
        in_decoder = starts_trained("decoder", "target")
        for layer in (f"decoder/layer_{index}" for index in range(config.decoder_layers)):
            path = f"{layer}/self_attention"
            in_decoder |= path in trained_sublayers
            yield _Sublayer(layer, *self._attention(path, target, target), in_decoder)
            path = f"{layer}/cross_attention"
            in_decoder |= in_encoder or path in trained_sublayers
            yield _Sublayer(layer, *self._attention(path, target, source), in_decoder)
            in_decoder |= f"{layer}/ffn" in trained_sublayers
            yield _Sublayer(layer, *self._ffn(f"{layer}/ffn", target), in_decoder)

    def _kept_inputs(self, dense: str) -> int:
        """1 if a dense layer keeps its inputs for a weight's gradient, or else 0."""
        return int(f"{dense}/kernel" not in self.frozen or f"{dense}/lora_a" in self._shapes)

    def _ffn(self, path: str, length: int) -> tuple[int, int]:
        config, rank = self.layout.config, self.layout.adapters.rank
        projections = 2 if config.gated_ffn else 1
        hidden_tensors = projections
        if config.gated_ffn or config.activation != "relu":  # a plain ReLU keeps only its result
            hidden_tensors += self._kept_inputs(f"{path}/outer")
        states = config.num_units * (1 + self._kept_inputs(f"{path}/inner"))
        kept = states + hidden_tensors * config.ffn_inner_dim + (projections + 1) * rank
        temporary = projections * config.ffn_inner_dim + 2 * config.num_units
        return length * kept, length * temporary

    def _attention(self, path: str, queries: int, keys: int) -> tuple[int, int]:
        config, rank = self.layout.config, self.layout.adapters.rank
        width = config.num_heads * config.depth
        head_tensors = 3 if config.qk_norm else 2  # queries and context, or keys and values
        states = config.num_units * (1 + self._kept_inputs(f"{path}/query"))
        softmax_sums = config.num_heads * 8 // self.activation_bytes  # two float32 for each head
        per_query = states + width * (head_tensors + self._kept_inputs(f"{path}/output"))
        per_query += softmax_sums + 4 * rank
        scores = config.num_heads * queries * keys
        if config.maximum_relative_position and path.endswith("self_attention"):
            scores += scores // 4
        kept = queries * per_query + keys * width * head_tensors + 2 * scores
        return kept, scores + 3 * queries * width
