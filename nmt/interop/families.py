"""The Hugging Face families. For each: its config as our architecture, and its weights' names."""

from collections.abc import Callable
from typing import Any, NamedTuple

from nmt.interop.imported import Naming, Renames

Config = dict[str, Any]

_ACTIVATIONS = {"silu": "swish", "gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh"}


class Family(NamedTuple):
    architecture: Callable[[Config], dict[str, Any]]
    naming: Naming


def _bart_like(config: Config) -> dict[str, Any]:
    for key in ("attention_heads", "ffn_dim"):
        if config[f"encoder_{key}"] != config[f"decoder_{key}"]:
            raise ValueError(f"encoder_{key} and decoder_{key} differ")
    activation = config["activation_function"]
    return {
        "encoder_layers": config["encoder_layers"],
        "decoder_layers": config["decoder_layers"],
        "num_units": config["d_model"],
        "num_heads": config["encoder_attention_heads"],
        "ffn_inner_dim": config["encoder_ffn_dim"],
        "activation": _ACTIVATIONS.get(activation, activation),
        "norm_epsilon": 1e-5,
        "scale_embeddings": config["scale_embedding"],
        "dropout": config.get("dropout", 0.1),
        "attention_dropout": config.get("attention_dropout", 0),
        "ffn_dropout": config.get("activation_dropout", 0),
    }


def _marian(config: Config) -> dict[str, Any]:
    defaults = {"activation_function": "gelu", "scale_embedding": False}
    return _bart_like(defaults | config) | {"pre_norm": False, "position_encoding": "marian"}


def _m2m100(config: Config) -> dict[str, Any]:
    defaults = {"activation_function": "relu", "scale_embedding": True}
    own = {"position_encoding": "m2m100", "output_layer_bias": False}
    return _bart_like(defaults | config) | own


def _t5(config: Config) -> dict[str, Any]:
    is_multilingual = config["model_type"] == "mt5"
    projection = config.get("feed_forward_proj", "gated-gelu" if is_multilingual else "relu")
    activation = "gelu_new" if projection == "gated-gelu" else projection.removeprefix("gated-")
    # The first T5 scales what it feeds its tied output matrix; its successors have their own.
    is_first = not is_multilingual and config.get("tie_word_embeddings", True)
    dropout = config.get("dropout_rate", 0)
    return {
        "encoder_layers": config["num_layers"],
        "decoder_layers": config.get("num_decoder_layers") or config["num_layers"],
        "num_units": config["d_model"],
        "num_heads": config["num_heads"],
        "head_dim": config["d_kv"],
        "ffn_inner_dim": config["d_ff"],
        "activation": _ACTIVATIONS.get(activation, activation),
        "gated_ffn": projection.startswith("gated-"),
        "rms_norm": True,
        "norm_epsilon": config.get("layer_norm_epsilon", 1e-6),
        "linear_bias": False,
        "output_layer_bias": False,
        "position_encoding": "none",
        "position_buckets": config.get("relative_attention_num_buckets", 32),
        "bucket_distance": config.get("relative_attention_max_distance", 128),
        "scale_embeddings": False,
        "scale_queries": False,
        "scale_outputs": config.get("scale_decoder_outputs", is_first),
        "dropout": dropout,
        "attention_dropout": dropout,
        "ffn_dropout": dropout,
    }


# From our names to theirs. A family's own rules come first, and then these.
_LEAVES: Renames = (
    (r"^decoder/output/kernel", "lm_head/weight"),
    (r"/(kernel|gamma|table)$", "/weight"),
    (r"/beta$", "/bias"),
    ("/", "."),
)
_BART: Renames = (
    (r"^embeddings/shared", "model/shared/weight"),
    (r"^embeddings/source", "encoder/embed_tokens/weight"),
    (r"^embeddings/target", "decoder/embed_tokens/weight"),
    (r"^decoder/output/bias", "final_logits_bias"),
    (r"^(en|de)coder/(?!output)", r"model/\1coder/"),
    (r"layer_(\d+)", r"layers/\1"),
    (r"self_attention", "self_attn"),
    (r"cross_attention", "encoder_attn"),
    (r"attn/norm", "attn_layer_norm"),
    (r"attn/(q|k|v)(uery|ey|alue)", r"attn/\1_proj"),
    (r"attn/output", "attn/out_proj"),
    (r"ffn/norm", "final_layer_norm"),
    (r"ffn/inner", "fc1"),
    (r"ffn/outer", "fc2"),
    (r"/norm/", "/layer_norm/"),
)
_T5: Renames = (
    (r"^embeddings/shared", "shared/weight"),
    (r"position_bias", "block/0/layer/0/SelfAttention/relative_attention_bias"),
    (r"coder/norm", "coder/final_layer_norm"),
    (r"layer_(\d+)", r"block/\1/layer"),
    (r"self_attention", "0/SelfAttention"),
    (r"cross_attention", "1/EncDecAttention"),
    (r"^(encoder.*)ffn", r"\g<1>1/DenseReluDense"),
    (r"ffn", "2/DenseReluDense"),
    (r"\w+/norm", "layer_norm"),
    (r"Attention/(q|k|v|o)(uery|ey|alue|utput)", r"Attention/\1"),
    (r"/linear/", "/wi_1/"),
    (r"/outer/", "/wo/"),
)
_LAYER_KERNELS = r"/layer_.*/kernel$"


def family(config: Config) -> Family:
    """Raises `ValueError` for a model of another family."""
    kind = config.get("model_type")
    if kind in ("marian", "m2m_100"):
        naming = Naming(_BART + _LEAVES, _LAYER_KERNELS)
        return Family(_marian if kind == "marian" else _m2m100, naming)
    if kind in ("t5", "mt5"):
        inner = ("/inner/", "/wi_0/" if _t5(config)["gated_ffn"] else "/wi/")
        return Family(_t5, Naming((*_T5, inner, *_LEAVES), _LAYER_KERNELS))
    raise ValueError(f"its model_type is {kind}, not marian, m2m_100, t5 or mt5")
