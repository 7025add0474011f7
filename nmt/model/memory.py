"""The bytes that the model's computations hold at their peak, beside the weights.

The formulas count live tensors, and their factors are fitted to XLA's buffer plans.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from nmt.batching.batch import RowShape
from nmt.model.layout import Layout
from nmt.model.quantization import quantized_names

_SLACK = 1.05  # for small tensors, and gaps between the large ones
_RECOMPUTED_SLACK = 1.15  # a layer's tensors come and go, and leave more gaps
_CUBLAS_SCRATCH = 2**22
_JOINED_KERNELS = "/key/kernel", "/value/kernel", "self_attention/query/kernel"
_MEMORY_KERNELS = "cross_attention/key/kernel", "cross_attention/value/kernel"


def loss_chunk_size(vocabulary: int) -> int:
    """The tokens whose logits a CPU holds at once: 32 MB, but 128 to 1,024 for a fast product."""
    return min(max(2**23 // vocabulary, 128), 1024)


def gpu_loss_chunk_size(vocabulary: int, tokens: int) -> int:
    """The tokens whose logits a GPU holds at once: even chunks of up to 134 million logits.

    They are large, since each chunk moves the whole matrix's gradient. Tensor cores take eights.
    """
    chunks = math.ceil(tokens / max(2**27 // vocabulary, 128))
    return 8 * math.ceil(tokens / (8 * chunks))


def padded_length(length: int) -> int:
    """A source's length in a compiled search: a power of two from 32, as each costs a compile."""
    return max(32, 1 << (length - 1).bit_length())


def training_row(
    layout: Layout, shape: RowShape, recompute: bool, frozen: Collection[str] = ()
) -> int:
    """What one more row adds to a CPU's micro-batch."""
    config, (source, target) = layout.config, shape
    width = config.num_units
    hidden_tensors = 3 if config.gated_ffn else 1
    hidden_tensors += sum([config.ffn_dropout > 0, config.activation != "relu"])
    ffn = 3 * width + hidden_tensors * config.ffn_inner_dim
    scores = config.num_heads * (3 if config.attention_dropout else 2)
    encoder_layer = source * (7 * width + ffn + scores * source)
    decoder_layer = target * (12 * width + ffn + scores * (target + source)) + 2 * source * width
    if recompute:
        layer_inputs = width * (config.encoder_layers * source + config.decoder_layers * target)
        return 4 * (2 * layer_inputs + 2 * decoder_layer)
    encoder = (n for n in layout.shapes if n.startswith(("encoder/", layout.embedding("source"))))
    if all(name in frozen for name in encoder):  # no backward pass needs its tensors
        return 4 * config.decoder_layers * decoder_layer
    return 4 * (config.encoder_layers * encoder_layer + config.decoder_layers * decoder_layer)


def guided_row(layout: Layout, shape: RowShape) -> int:
    """What guided alignment adds: the links, one head's scores, and their inputs and gradients."""
    return 4 * (5 * shape.source * shape.target + 3 * layout.config.num_units * sum(shape))


def training_step(layout: Layout, frozen: Collection[str]) -> int:
    """What a CPU's micro-batch holds whatever its size: the loss, and gradients not yet summed."""
    name, vocabulary = layout.output_matrix, layout.target_vocabulary_size
    sizes = {name: math.prod(shape) for name, shape in layout.shapes.items() if name not in frozen}
    layer = sum(size for name, size in sizes.items() if name.startswith("decoder/layer_0/"))
    # The matrix has a sum in the loss and a gradient, and one more for each lookup in it.
    lookups = [layout.embedding("source"), layout.embedding("target")].count(name)
    matrix = (2 + lookups) * sizes.get(name, 0)
    if layout.added_rows_of(name):
        matrix += vocabulary * layout.config.num_units  # a copy with those rows
    return 4 * (3 * vocabulary * loss_chunk_size(vocabulary) + layer + matrix)


def decoding(
    layout: Layout, beams: int, longest_output: int, source_length: int, compiled_bytes: int = 0
) -> int:
    """Decoding one sentence, if every beam runs to the length limit.

    `compiled_bytes` is the size of an activation in a compiled search; 0 means the host's search.
    """
    config = layout.config
    logits = 4 * beams * layout.target_vocabulary_size
    cache_tensors = 2 * config.decoder_layers
    cache = cache_tensors * config.num_units * beams * longest_output
    memory = cache_tensors * config.num_units * source_length
    if not compiled_bytes:  # a step holds the cache three times, and its growth leaves gaps
        return 4 * (5 * cache + 2 * memory) + 3 * logits + scoring(layout, source_length)
    per_token = compiled_bytes * (6 * config.num_units + 2 * config.ffn_inner_dim)
    encoding = source_length * (per_token + 8 * config.num_heads * source_length)
    copied = cache if beams > 1 else cache // cache_tensors  # reordering beams copies all of it
    searching = compiled_bytes * (cache + copied) + 2 * logits
    return compiled_bytes * memory + max(encoding, searching)


def scoring(layout: Layout, length: int) -> int:
    """One pair's forward pass, which keeps no more than a layer's worth."""
    config = layout.config
    per_token = (8 + 2 * config.decoder_layers) * config.num_units + 2 * config.ffn_inner_dim
    return 4 * length * (per_token + (3 * config.num_heads + 4) * length)


class _Sublayer(NamedTuple):
    layer: str
    kept: int  # activations for each row, from the forward pass to the backward one
    temporary: int  # more of them, while its gradient is formed
    has_gradient: bool  # whether any passes through it


@dataclass
class StepMemory:
    """A training step that is a single program, counted from what `GpuKernels` keep."""

    layout: Layout
    frozen: Collection[str]
    precision: str
    frozen_precision: str
    recompute: bool

    def __post_init__(self) -> None:
        self.activation_bytes = 4 if self.precision == "float32" else 2
        self._shapes = self.layout.shapes
        self._quantized = quantized_names(self.layout, self.frozen, self.frozen_precision)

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

    def search_kernels(self) -> int:
        """The float32 kernels that a search in half precision converts once, before its loop."""
        names = (n for n in self._shapes if n.startswith("decoder/layer_") and "kernel" in n)
        in_loop = (n for n in names if not n.endswith(_MEMORY_KERNELS))
        return sum(self.converted_bytes(name) for name in in_loop if name not in self._quantized)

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
        chunk, matrix = gpu_loss_chunk_size(vocabulary, tokens), self.converted_bytes(name)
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
        encoder_learns = False
        for stack, side, length in (("encoder", "source", source), ("decoder", "target", target)):
            inputs = self.layout.embedding(side), f"{stack}/position_bias/table"
            learns = any(name.startswith(inputs) for name in trained)
            for index in range(getattr(config, f"{stack}_layers")):
                layer = f"{stack}/layer_{index}"
                learns |= f"{layer}/self_attention" in trained_sublayers
                sizes = self._attention(f"{layer}/self_attention", length, length)
                yield _Sublayer(layer, *sizes, learns)
                if stack == "decoder":
                    learns |= encoder_learns or f"{layer}/cross_attention" in trained_sublayers
                    sizes = self._attention(f"{layer}/cross_attention", target, source)
                    yield _Sublayer(layer, *sizes, learns)
                learns |= f"{layer}/ffn" in trained_sublayers
                yield _Sublayer(layer, *self._ffn(f"{layer}/ffn", length), learns)
            encoder_learns = learns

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
