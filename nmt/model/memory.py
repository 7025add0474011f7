"""Bytes that the model's computations hold at their peak, beside the weights.

The factors count live tensors, and are fitted to XLA's buffer plans for the CPU.
"""

import math
from collections.abc import Collection

from nmt.batching.batch import RowShape
from nmt.model.layout import Layout, loss_chunk_size


def training_row(
    layout: Layout, shape: RowShape, recompute: bool, frozen: Collection[str] = ()
) -> int:
    """What one more row adds to a micro-batch."""
    config = layout.config
    width, inner, heads = config.num_units, config.ffn_inner_dim, config.num_heads
    source, target = shape
    inners = 1 + bool(config.ffn_dropout) + (config.activation != "relu") + 2 * config.gated_ffn
    ffn = 3 * width + inners * inner
    scores = heads * (3 if config.attention_dropout else 2)
    encoder = source * (7 * width + ffn + scores * source)
    decoder = target * (12 * width + ffn + scores * (target + source)) + 2 * source * width
    if recompute:
        kept = width * (config.encoder_layers * source + config.decoder_layers * target)
        return 4 * (2 * kept + 2 * decoder)
    below_decoder = ("encoder/", layout.embedding("source"))
    is_fixed = all(name in frozen for name in layout.shapes if name.startswith(below_decoder))
    kept_encoder_layers = 0 if is_fixed else config.encoder_layers  # no backward pass needs them
    return 4 * (kept_encoder_layers * encoder + config.decoder_layers * decoder)


def guided_row(layout: Layout, shape: RowShape) -> int:
    """What guided alignment adds: the links, one head's scores, and their inputs and gradients."""
    return 4 * (5 * shape.source * shape.target + 3 * layout.config.num_units * sum(shape))


def output_loss(layout: Layout, frozen: Collection[str] = ()) -> int:
    """One chunk's logits and their gradient, and its share of the output matrix's gradient."""
    vocabulary = layout.target_vocabulary_size
    matrix = 0 if layout.output_matrix in frozen else layout.config.num_units
    matrix += layout.config.num_units * bool(layout.added_rows_of(layout.output_matrix))  # a copy
    return 4 * vocabulary * (3 * loss_chunk_size(vocabulary) + matrix)


def gradients_at_once(layout: Layout, frozen: Collection[str] = ()) -> int:
    """A micro-batch's gradients on their way into the sums, in a step compiled by parts."""
    sizes = {name: math.prod(shape) for name, shape in layout.shapes.items() if name not in frozen}
    layer = sum(size for name, size in sizes.items() if name.startswith("decoder/layer_0/"))
    # Each lookup in a tied matrix adds a dense gradient of its own.
    uses = 1 + [layout.embedding(side) for side in ("source", "target")].count(layout.output_matrix)
    return 4 * (layer + uses * sizes.get(layout.output_matrix, 0))


def decoding(
    layout: Layout, beams: int, longest_output: int, source_length: int, compiled_bytes: int = 0
) -> int:
    """One sentence, if every beam runs to the length limit.

    On the host, a step holds the cache three times over, and its growth leaves gaps in the heap.
    For a compiled search, `compiled_bytes` is the size of a number. Reordering beams then copies
    the cache, and the encoder's room is used again; this is fitted to XLA's plans for a GPU.
    """
    config, logits = layout.config, 4 * beams * layout.target_vocabulary_size
    per_position = 2 * config.decoder_layers * config.num_units
    cache, source = per_position * beams * longest_output, per_position * source_length
    if not compiled_bytes:
        return 4 * (5 * cache + 2 * source) + 3 * logits + scoring(layout, source_length)
    per_token = compiled_bytes * (6 * config.num_units + 2 * config.ffn_inner_dim)
    encoder = source_length * (per_token + 8 * config.num_heads * source_length)
    copy = cache if beams > 1 else cache // (2 * config.decoder_layers)
    return compiled_bytes * source + max(encoder, compiled_bytes * (cache + copy) + 2 * logits)


def padded_length(length: int) -> int:
    """Of a source in a compiled search, where each shape costs a compile."""
    return max(32, 1 << (length - 1).bit_length())


def scoring(layout: Layout, length: int) -> int:
    """One pair's forward pass, which keeps no more than a layer's worth."""
    config = layout.config
    per_token = (8 + 2 * config.decoder_layers) * config.num_units + 2 * config.ffn_inner_dim
    return 4 * length * (per_token + (3 * config.num_heads + 4) * length)
