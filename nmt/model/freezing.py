"""Which weights `freeze_variables` and `freeze_layers` name, in our terms or OpenNMT-tf's."""

import difflib
import re
from collections.abc import Sequence

from nmt.model.layout import Layout
from nmt.optim.options import ParameterError
from nmt.optim.weights import matching

# OpenNMT-tf v1 fuses projections, so several of ours may share one of its names.
_V1_PROJECTIONS = {
    "self_attention": {"query": "conv1d", "key": "conv1d", "value": "conv1d", "output": "conv1d_1"},
    "cross_attention": {
        "query": "conv1d",
        "key": "conv1d_1",
        "value": "conv1d_1",
        "output": "conv1d_2",
    },
    "ffn": {"inner": "conv1d", "outer": "conv1d_1"},
}
_V1_EMBEDDINGS = {"source": "encoder", "target": "decoder", "shared": "shared_embeddings"}


def frozen_names(layout: Layout, patterns: Sequence[str], layer_paths: Sequence[str]) -> set[str]:
    """The weights that match one of `patterns`, or lie under one of `layer_paths`."""
    names = layout.shapes
    frozen = matching(
        "params.freeze_variables", patterns, {name: [v1_name(name)] for name in names}
    )
    layers = _v2_layers(layout)
    for path in layer_paths:
        members = layers.get(path.strip("/"))
        if members is None:
            near = ", ".join(difflib.get_close_matches(path, layers, 4, cutoff=0))
            raise ParameterError.at(
                "params.freeze_layers", f"no layer is at {path!r}; near: {near}"
            )
        frozen |= members
    if frozen == set(names):
        key = "freeze_variables" if patterns else "freeze_layers"
        raise ParameterError.at(f"params.{key}", "freezes everything; leave something to train")
    return frozen


def v1_name(name: str) -> str:
    """The name that OpenNMT-tf v1 has for one of our weights."""
    match name.split("/"):
        case ["embeddings", side]:
            parts = [_V1_EMBEDDINGS[side], "w_embs"]
        case [stack, part, leaf]:
            parts = [stack, {"norm": "LayerNorm", "output": "dense"}.get(part, part), leaf]
        case [stack, layer, sublayer, part, leaf]:
            block = "ffn" if sublayer == "ffn" else "multi_head"
            if stack == "decoder" and sublayer == "self_attention":
                block = "masked_multi_head"
            inner = (_V1_PROJECTIONS[sublayer] | {"norm": "LayerNorm"}).get(part, part)
            parts = [stack, layer, block, inner, leaf]
    return "/".join(["transformer", *parts])


def _v2_layers(layout: Layout) -> dict[str, set[str]]:
    """The weights under each of OpenNMT-tf v2's object paths."""
    layers: dict[str, set[str]] = {}
    for name in layout.shapes:
        if name.startswith("embeddings/"):
            continue
        path = re.sub(r"layer_(\d+)", r"layers/\1", name).replace("cross_attention", "attention/0")
        path = re.sub(r"^(\w+)/norm", r"\1/layer_norm", path)
        parts = path.replace("decoder/output/", "decoder/output_layer/").split("/")
        for end in range(1, len(parts)):
            layers.setdefault("/".join(parts[:end]), set()).add(name)
    for side, inputter in (("source", "features_inputter"), ("target", "labels_inputter")):
        for path in (inputter, f"examples_inputter/{inputter}", "examples_inputter"):
            layers.setdefault(path, set()).add(layout.embedding(side))
    return layers
