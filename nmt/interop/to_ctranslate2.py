"""Writes a CTranslate2 model, through CTranslate2's own specification classes.

The engine that runs such a model imports this module, so TensorFlow is imported only for writing.
"""

from pathlib import Path
from typing import Any

import numpy as np

from nmt.checkpoints.stored_model import StoredModel
from nmt.config.model import Architecture
from nmt.config.schema import RunConfig
from nmt.interop.description import write_description
from nmt.interop.tokenizer_files import write_tokenizers
from nmt.tokens.codec import Codec
from nmt.tokens.pieces import Pieces

_ACTIVATIONS = {"relu": "RELU", "gelu": "GELU", "gelu_tanh": "GELUTanh", "swish": "SWISH"}
_POSITIONS = 2048  # in a table of sinusoids
NEVER = -1e4  # a bias that keeps a token out of the output, in float16 too


def write(model: StoredModel, folder: Path, config: RunConfig, quantization: str | None) -> None:
    shape, codec = model.architecture, model.codec
    spec = _empty_spec(shape)
    _Filler(model, max(_POSITIONS, 2 * config.source_limit)).fill(spec)
    source, target = codec.source.tokens(), codec.target.tokens()
    spec.register_source_vocabulary(source)
    spec.register_target_vocabulary(target)
    start, keys = target[codec.target.start_id], spec.config
    keys.layer_norm_epsilon, keys.decoder_start_token = shape.norm_epsilon, start
    keys.bos_token = "<s>" if "<s>" in target and is_framed_by_caller(codec) else start
    keys.eos_token, keys.unk_token = target[codec.target.end_id], target[codec.target.unknown_id]
    if not is_framed_by_caller(codec):
        keys.add_source_bos, keys.add_source_eos = bool(codec.source_start), bool(codec.source_end)
    spec.validate()
    spec.optimize(quantization=quantization)
    spec.save(str(folder))
    # The tokens that the caller puts around a sentence's own.
    before, after = codec.before_source, codec.after_source
    if not is_framed_by_caller(codec):
        before, after = codec.source_prefix, ()
    write_tokenizers(folder, codec, [source[i] for i in before], [source[i] for i in after])
    write_description(folder, model.step, codec, config)


def is_framed_by_caller(codec: Codec) -> bool:
    """A Hugging Face tokenizer ends the source itself, so CTranslate2 must not do it again."""
    return isinstance(codec.source, Pieces)


def _empty_spec(shape: Architecture) -> Any:
    from ctranslate2 import specs

    from nmt.model.positions import ROTARY_BASE

    keys = {
        "num_heads": shape.num_heads,
        "pre_norm": shape.pre_norm,
        "activation": specs.Activation[_ACTIVATIONS[shape.activation]],
        "relative_position": bool(shape.maximum_relative_position),
        "relative_attention_bias": bool(shape.position_buckets),
        "ffn_glu": shape.gated_ffn,
        "rms_norm": shape.rms_norm,
        "qk_norm": shape.qk_norm,
    }
    if shape.position_encoding == "rotary":
        keys |= {"rotary_dim": shape.depth, "rotary_interleave": False, "rotary_base": ROTARY_BASE}
    return specs.TransformerSpec(
        specs.TransformerEncoderSpec(shape.encoder_layers, **keys),
        # The head that guided alignment trains: the last layer's first.
        specs.TransformerDecoderSpec(
            shape.decoder_layers, alignment_layer=-1, alignment_heads=1, **keys
        ),
    )


class _Filler:
    """Copies our weights into a specification."""

    def __init__(self, model: StoredModel, positions: int) -> None:
        self.model, self.shape, self.positions = model, model.architecture, positions
        # Copies, as quantizing overwrites what it is given.
        shapes = model.layout.shapes
        self.weights = {name: model.weight(name, shapes[name]).copy() for name in shapes}

    def fill(self, spec: Any) -> None:
        layout, target = self.model.layout, self.model.codec.target
        self._stack(spec.encoder, "encoder")
        self._stack(spec.decoder, "decoder")
        spec.encoder.embeddings[0].weight = self.weights[layout.embedding("source")]
        spec.decoder.embeddings.weight = self.weights[layout.embedding("target")]
        spec.decoder.projection.weight = self.weights[layout.output_matrix]
        bias = self.weights.get("decoder/output/bias", np.zeros(target.size, np.float32)).copy()
        bias[list(target.never_output)] += NEVER
        if bias.any():
            spec.decoder.projection.bias = bias
        if self.shape.scale_outputs:
            spec.decoder.scale_outputs = self.shape.num_units**-0.5

    def _stack(self, spec: Any, name: str) -> None:
        from nmt.model.positions import sinusoids

        shape = self.shape
        spec.scale_embeddings = shape.scale_embeddings
        is_built_in = shape.position_encoding in ("opennmt", "rotary")
        if not is_built_in and hasattr(spec, "position_encodings"):
            table = np.zeros((self.positions, shape.num_units), np.float32)
            if shape.has_sinusoids:
                positions = np.arange(self.positions)
                table += sinusoids(positions, shape.num_units, shape.position_encoding).numpy()
            spec.position_encodings.encodings = table
        if shape.pre_norm:
            self._norm(spec.layer_norm, name)
        for index, layer in enumerate(spec.layer):
            path = f"{name}/layer_{index}"
            attention = layer.self_attention
            self._attention(attention, f"{path}/self_attention", ["query key value", "output"])
            if shape.maximum_relative_position:
                relative = f"{path}/self_attention/relative"
                attention.relative_position_keys = self.weights[f"{relative}/keys"]
                attention.relative_position_values = self.weights[f"{relative}/values"]
            if shape.position_buckets:
                attention.relative_attention_bias = self.weights[f"{name}/position_bias/table"]
                attention.relative_attention_max_distance = np.int32(shape.bucket_distance)
            if name == "decoder":
                groups = ["query", "key value", "output"]
                self._attention(layer.attention, f"{path}/cross_attention", groups)
            self._norm(layer.ffn.layer_norm, f"{path}/ffn")
            self._linear(layer.ffn.linear_0, f"{path}/ffn", "inner")
            self._linear(layer.ffn.linear_1, f"{path}/ffn", "outer")
            if shape.gated_ffn:
                self._linear(layer.ffn.linear_0_noact, f"{path}/ffn", "linear")

    def _attention(self, spec: Any, path: str, groups: list[str]) -> None:
        self._norm(spec.layer_norm, path)
        spec.queries_scale = self.shape.depth**-0.5 if self.shape.scale_queries else 1.0
        if self.shape.qk_norm:
            spec.q_norm.gamma = spec.k_norm.gamma = np.ones(self.shape.depth, np.float32)
            if path.endswith("cross_attention"):  # it would normalise these over all heads at once
                del spec.q_norm
        for linear, group in zip(spec.linear, groups, strict=True):
            self._linear(linear, path, *group.split())

    def _linear(self, spec: Any, path: str, *parts: str) -> None:
        kernels = [self.weights[f"{path}/{part}/kernel"].T for part in parts]
        spec.weight = np.ascontiguousarray(np.concatenate(kernels))
        if self.shape.linear_bias:
            zeros = np.zeros(len(kernels[0]), np.float32)
            spec.bias = np.concatenate([self.weights.get(f"{path}/{p}/bias", zeros) for p in parts])

    def _norm(self, spec: Any, path: str) -> None:
        spec.gamma = self.weights[f"{path}/norm/gamma"]
        if not self.shape.rms_norm:
            spec.beta = self.weights[f"{path}/norm/beta"]
