"""The `model` section, the catalog of named Transformers, and the architecture that they give."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import field_validator

from nmt.optim.options import Count, Fraction, Options, Problem, choose

Sharing = Literal["none", "target", "source_target", "all"]
DROPOUTS = ("dropout", "attention_dropout", "ffn_dropout")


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

    def conflicts(self) -> Iterator[Problem]:
        if self.num_units % self.num_heads or self.num_units % 2:
            yield Problem(
                ("num_units",), f"must be even, and a multiple of num_heads ({self.num_heads})"
            )

    @property
    def has_one_vocabulary(self) -> bool:
        return self.share_embeddings in ("source_target", "all")


_BIG = {"num_units": 1024, "num_heads": 16, "ffn_inner_dim": 4096}
_SCALING = _BIG | {
    "pre_norm": False,
    "output_layer_bias": False,
    "share_embeddings": "target",
    "ffn_dropout": 0,
}
CATALOG: dict[str, dict[str, Any]] = {
    "Transformer": {},
    "TransformerBase": {},
    "TransformerBig": _BIG,
    "TransformerTiny": {
        "encoder_layers": 2,
        "decoder_layers": 2,
        "num_units": 64,
        "num_heads": 2,
        "ffn_inner_dim": 64,
    },
    "TransformerBaseSharedEmbeddings": {"share_embeddings": "all"},
    "TransformerBigSharedEmbeddings": _BIG | {"share_embeddings": "all"},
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
    share_embeddings: Sharing | None = None
    output_layer_bias: bool | None = None
    pre_norm: bool | None = None
    dropout: Fraction | None = None
    attention_dropout: Fraction | None = None
    ffn_dropout: Fraction | None = None

    @field_validator("type")
    @classmethod
    def _known_type(cls, name: str | None) -> str | None:
        if name and re.fullmatch(r"Transformer\w*(Relative|AAN)", name, re.IGNORECASE):
            raise ValueError(f"{name} is not implemented; use Transformer or TransformerBig")
        return name and choose(name, CATALOG)

    def architecture(
        self,
        dropout: float | None,
        stored: Architecture | None = None,
        one_vocabulary: bool = False,
    ) -> Architecture:
        """Applies `params.dropout`, then these keys, to the named or else the stored model."""
        keys = (
            stored.model_dump()
            if stored and not self.type
            else dict(CATALOG[self.type or "Transformer"])
        )
        if one_vocabulary and str(self.type).startswith("ScalingNmt"):
            keys["share_embeddings"] = "all"
        if dropout is not None:
            keys |= dict.fromkeys(DROPOUTS, dropout)
        if self.num_layers:
            keys |= dict.fromkeys(("encoder_layers", "decoder_layers"), self.num_layers)
        keys |= self.model_dump(exclude_none=True, exclude={"type", "num_layers"})
        return Architecture.parse(keys, "model")
