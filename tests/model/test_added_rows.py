from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from nmt.model.added_rows import AddedRows
from nmt.model.transformer import Transformer
from tests.model.test_transformer import PACKED

TABLE = "embeddings/shared"


@pytest.mark.parametrize("is_frozen", [True, False])
@pytest.mark.parametrize(("whole", "rdrop"), [(False, 0), (True, 0), (False, 3)])
def test_they_act_and_learn_as_the_tables_own_rows(make_model, is_frozen, whole, rdrop):
    plain = make_model(share_embeddings="all", whole=whole)
    values = {name: weight.numpy() for name, weight in plain.weights.items()}
    added = AddedRows(TABLE, (3, 4, 9), 4)
    values |= {
        added.name: added.taken_from(values[TABLE]),
        TABLE: added.written_into(values[TABLE], 0),
    }
    layout = replace(plain.layout, added_rows=(added,))
    split = Transformer(
        layout, lambda name, _: values[name], frozen=[TABLE] * is_frozen, whole=whole
    )

    def loss_and_gradient(model, name):
        with tf.GradientTape() as tape:
            loss = model.loss(PACKED, 0.1, rdrop=rdrop)
        return loss, tf.convert_to_tensor(tape.gradient(loss, model.weights[name])).numpy()

    (loss, gradient), (wanted, of_table) = map(
        loss_and_gradient, (split, plain), (added.name, TABLE)
    )
    np.testing.assert_allclose(loss, wanted, rtol=1e-5)
    np.testing.assert_allclose(gradient, 4 * of_table[[3, 4, 9]], rtol=1e-3, atol=1e-4)
    states = tf.ones([2, 8])
    np.testing.assert_allclose(*(m._logits(m._scope(), states) for m in (split, plain)), atol=1e-5)
