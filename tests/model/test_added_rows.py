from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from nmt.model.added_rows import AddedRows
from nmt.model.kernels.cpu import CpuKernels
from nmt.model.kernels.gpu import GpuKernels
from nmt.model.kernels.reference import ReferenceKernels
from nmt.model.objectives import Objective
from nmt.model.transformer import Transformer
from tests.model.helpers import PACKED, make_model, slow, with_gradients

TABLE = "embeddings/shared"
KERNELS = {"reference": ReferenceKernels(), "cpu": CpuKernels(compiled=False), "gpu": GpuKernels()}


@pytest.mark.parametrize("is_frozen", [True, False])
@pytest.mark.parametrize(
    ("kernels", "rdrop"), [("reference", 0), ("cpu", 0), ("cpu", 3), ("gpu", 0), slow("gpu", 3)]
)
def test_they_act_and_learn_as_the_tables_own_rows(is_frozen, kernels, rdrop):
    plain = make_model(share_embeddings="all", decoder_layers=1)
    values = {name: weight.numpy() for name, weight in plain.weights.items()}
    added = AddedRows(TABLE, (3, 4, 9), 4)
    values |= {
        added.name: added.taken_from(values[TABLE]),
        TABLE: added.written_into(values[TABLE], 0),
    }
    split = Transformer(
        replace(plain.layout, added_rows=(added,)),
        lambda name, _: values[name],
        kernels=KERNELS[kernels],
        frozen=[TABLE] if is_frozen else [],
    )
    found = with_gradients(split, lambda: split.loss(PACKED, Objective(0.1, rdrop)))
    wanted = with_gradients(plain, lambda: plain.loss(PACKED, Objective(0.1, rdrop)))
    np.testing.assert_allclose(found["loss"], wanted["loss"], rtol=1e-5)
    of_rows = 4 * tf.gather(wanted[TABLE], added.ids)
    np.testing.assert_allclose(found[added.name], of_rows, rtol=1e-3, atol=1e-4)
    states = tf.ones([2, 8])
    np.testing.assert_allclose(split.logits(states), plain.logits(states), atol=1e-5)
