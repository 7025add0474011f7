"""The bytes that training by parts, decoding and scoring hold at their peak, beside the weights.

The factors count live float32 tensors, and are fitted to XLA's buffer plans. For training in a
single program, see `single_program_memory.py`.
"""

import math
from collections.abc import Collection

from nmt.batching.batch import RowShape
from nmt.model.layout import Layout


def loss_chunk_size(vocabulary: int) -> int:
    """The tokens whose logits a CPU holds at once: 32 MB of logits, within 128 to 1,024 tokens.

    Fewer tokens would make the product slow.
    """
    return min(max(2**23 // vocabulary, 128), 1024)


def padded_length(length: int) -> int:
    """A source's length in a compiled search: a power of two from 32, as each costs a compile."""
    return max(32, 1 << (length - 1).bit_length())


def training_row(
    layout: Layout, shape: RowShape, recompute: bool, frozen: Collection[str] = ()
) -> int:
    """What one more row adds to a micro-batch."""
    config, (source, target) = layout.config, shape
    width = config.num_units
    hidden_tensors = 1
    if config.ffn_dropout:
        hidden_tensors += 1
    if config.activation != "relu":
        hidden_tensors += 1
    if config.gated_ffn:
        hidden_tensors += 2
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


def output_loss(layout: Layout, frozen: Collection[str]) -> int:
    """One chunk's logits and their gradient, and what the loss holds of the matrix's size."""
    vocabulary = layout.target_vocabulary_size
    matrices = 0
    if layout.output_matrix not in frozen:
        matrices += 1  # its gradient
    if layout.added_rows_of(layout.output_matrix):
        matrices += 1  # a copy with those rows
    return 4 * vocabulary * (3 * loss_chunk_size(vocabulary) + matrices * layout.config.num_units)


def gradients_at_once(layout: Layout, frozen: Collection[str]) -> int:
    """The gradients that wait to be added to the sums: one layer's, and the output matrix's."""
    sizes = {name: math.prod(shape) for name, shape in layout.shapes.items() if name not in frozen}
    layer = sum(size for name, size in sizes.items() if name.startswith("decoder/layer_0/"))
    # Each lookup in a tied matrix adds a dense gradient of its own.
    tables = [layout.embedding("source"), layout.embedding("target")]
    uses = 1 + tables.count(layout.output_matrix)
    return 4 * (layer + uses * sizes.get(layout.output_matrix, 0))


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
