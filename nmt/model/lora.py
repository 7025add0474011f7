"""LoRA (Hu et al., 2021): a frozen kernel W acts as W + scale * A B, with A and B of low rank."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from nmt.config.schema import Lora
from nmt.model.freezing import v1_name
from nmt.model.layout import Adapters, Layout
from nmt.optim.options import ParameterError
from nmt.optim.weights import matching


def with_adapters(layout: Layout, lora: Lora, frozen: set[str]) -> Layout:
    """Adapts the layers' kernels that `lora.variables` match, but for the `frozen` ones."""
    kernels = {
        name: [v1_name(name)]
        for name in layout.shapes
        if "/layer_" in name and name.endswith("/kernel")
    }
    key = "params.lora.variables"
    chosen = matching(key, lora.variables or [""], kernels) - frozen
    if not chosen:
        raise ParameterError.at(key, "all the kernels that it matches are frozen; freeze fewer")
    scale = (lora.alpha or lora.rank) / lora.rank
    return replace(layout, adapters=Adapters(tuple(sorted(chosen)), lora.rank, scale))


def merged(weights: Mapping[str, np.ndarray], adapters: Adapters) -> dict[str, np.ndarray]:
    """The weights of a plain model that computes the same."""
    plain = dict(weights)
    for kernel in adapters.kernels:
        down, up = (plain.pop(name) for name in adapters.factors(kernel))
        plain[kernel] = plain[kernel] + np.float32(adapters.scale) * (down @ up)
    return plain
