"""The `model` section, the catalog of named Transformers, and the architecture that they give."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import field_validator

from nmt.optim.options import Count, Fraction, Natural, Options, Positive, Problem, choose

Sharing = Literal["none", "target", "source_target", "all"]
Activation = Literal["relu", "gelu", "gelu_tanh", "swish"]
PositionEncoding = Literal["opennmt", "marian", "m2m100", "rotary", "none"]
DROPOUTS = ("dropout", "attention_dropout", "ffn_dropout")
ALL_DROPOUTS = (*DROPOUTS, "embedding_dropout")  # no weight depends on them


class Architecture(Options):
    """Everything that the model's computation depends on. Checkpoints store it."""

    encoder_layers: Count = 6
    decoder_layers: Count = 6
    num_units: Count = 512
    num_heads: Count = 8
    ffn_inner_dim: Count = 2048
    share_embeddings: Sharing = "none"
    output_layer_bias: bool = True
    pre_norm: bool = True
    dropout: Fraction = 0.1
    attention_dropout: Fraction = 0.1
    ffn_dropout: Fraction = 0.1
    embedding_dropout: Fraction = 0.0  # before the positions are added; `dropout` comes after
    activation: Activation = "relu"
    norm_epsilon: Positive = 1e-6
    position_encoding: PositionEncoding = "opennmt"  # a toolkit's name means its sinusoids
    maximum_relative_position: Natural = 0  # Shaw et al., 2018
    qk_norm: bool = False  # unit mean square for keys, and for self-attention's queries
    gated_ffn: bool = False
    rms_norm: bool = False
    linear_bias: bool = True
    zero_init_outputs: bool = False  # each sublayer starts by adding nothing
    # The rest comes only with a pretrained model.
    head_dim: Count | None = None  # where it is not num_units / num_heads
    position_buckets: Natural = 0  # T5's learned position bias
    bucket_distance: Count = 128
    scale_embeddings: bool = True  # by the root of the width
    scale_queries: bool = True  # by 1 / the root of a head's width
    scale_outputs: bool = False  # by 1 / the root of the width

    def conflicts(self) -> Iterator[Problem]:
        splits_into_heads = self.head_dim or self.num_units % self.num_heads == 0
        if self.num_units % 2 or not splits_into_heads:
            yield Problem(("num_units",), "must be even, and a multiple of num_heads")
        elif self.position_encoding == "rotary" and self.depth % 2:
            yield Problem(("num_heads",), "rotary positions need heads of an even width")

    def as_model_keys(self) -> dict[str, Any]:
        """The `model` section of a run that starts from it. The checkpoint holds the rest."""
        return self.model_dump(include=set(ModelConfig.model_fields))

    @property
    def depth(self) -> int:
        """The width of one head."""
        return self.head_dim or self.num_units // self.num_heads

    @property
    def has_sinusoids(self) -> bool:
        return self.position_encoding not in ("rotary", "none")

    @property
    def has_one_vocabulary(self) -> bool:
        return self.share_embeddings in ("source_target", "all")


_BIG = {"num_units": 1024, "num_heads": 16, "ffn_inner_dim": 4096}
_TINY = {"num_units": 64, "num_heads": 2, "ffn_inner_dim": 64}
_SCALING: dict[str, Any] = _BIG | {"pre_norm": False, "ffn_dropout": 0}
_SCALING |= {"share_embeddings": "target", "output_layer_bias": False}
_RELATIVE = {"position_encoding": "none", "maximum_relative_position": 20}
_MODERN = {
    "position_encoding": "rotary",
    "qk_norm": True,
    "gated_ffn": True,
    "activation": "swish",
    "ffn_inner_dim": 1408,
    "rms_norm": True,
    "linear_bias": False,
    "zero_init_outputs": True,
    "attention_dropout": 0,
    "ffn_dropout": 0,
}
CATALOG: dict[str, dict[str, Any]] = {
    "Transformer": {},
    "TransformerBase": {},
    "TransformerBig": _BIG,
    "TransformerModern": _MODERN,
    # Most of decoding's time goes to the decoder, which runs once for each token.
    "TransformerStudent": _MODERN | {"decoder_layers": 1, "num_units": 256, "ffn_inner_dim": 704},
    "TransformerTiny": _TINY | {"encoder_layers": 2, "decoder_layers": 2},
    "TransformerBaseSharedEmbeddings": {"share_embeddings": "all"},
    "TransformerBigSharedEmbeddings": _BIG | {"share_embeddings": "all"},
    "TransformerRelative": _RELATIVE,
    "TransformerBaseRelative": _RELATIVE,
    "TransformerBigRelative": _BIG | _RELATIVE,
    "TransformerFP16": {},
    "TransformerBigFP16": _BIG | {"dropout": 0.3},
    "ScalingNmtEnDe": _SCALING | {"dropout": 0.3},
    "ScalingNmtEnFr": _SCALING | {"attention_dropout": 0},
}


class ModelConfig(Options):
    """A catalog name, and overrides of its shape."""

    type: str | None = None
    num_layers: Count | None = None
    encoder_layers: Count | None = None
    decoder_layers: Count | None = None
    num_units: Count | None = None
    num_heads: Count | None = None
    ffn_inner_dim: Count | None = None
    share_embeddings: Literal[Sharing, "auto"] | None = None
    output_layer_bias: bool | None = None
    pre_norm: bool | None = None
    dropout: Fraction | None = None
    attention_dropout: Fraction | None = None
    ffn_dropout: Fraction | None = None
    embedding_dropout: Fraction | None = None
    activation: Activation | None = None
    norm_epsilon: Positive | None = None
    position_encoding: PositionEncoding | None = None
    maximum_relative_position: Natural | None = None
    qk_norm: bool | None = None
    gated_ffn: bool | None = None
    rms_norm: bool | None = None
    linear_bias: bool | None = None
    zero_init_outputs: bool | None = None

    @field_validator("type")
    @classmethod
    def _known_type(cls, name: str | None) -> str | None:
        if name and re.fullmatch(r"Transformer\w*AAN", name, re.IGNORECASE):
            raise ValueError(f"{name} is not implemented; use Transformer or TransformerBig")
        return name and choose(name, CATALOG)

    def architecture(
        self,
        dropout: float | None,
        stored: Architecture | None = None,
        one_vocabulary: bool = False,
    ) -> Architecture:
        """Applies `params.dropout`, then these keys, to the named or else the stored model."""
        if stored and not self.type:
            keys = stored.model_dump()
        else:
            keys = dict(CATALOG[self.type or "Transformer"])
        if stored:  # a catalog name fits OpenNMT-tf's models too, which have another epsilon
            keys["norm_epsilon"] = stored.norm_epsilon
        if one_vocabulary and str(self.type).startswith("ScalingNmt"):
            keys["share_embeddings"] = "all"
        if dropout is not None:
            keys |= dict.fromkeys(DROPOUTS, dropout)
        if self.num_layers:
            keys |= dict.fromkeys(("encoder_layers", "decoder_layers"), self.num_layers)
        keys |= self.model_dump(exclude_none=True, exclude={"type", "num_layers"})
        if self.share_embeddings == "auto":
            is_joint = stored.has_one_vocabulary if stored else one_vocabulary
            keys["share_embeddings"] = "all" if is_joint else "target"
        return Architecture.parse(keys, "model")
