"""bfloat16 as a CPU is fastest in it: a product's sides are rounded, and all else is float32.

Only XLA has these operations.
"""

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla.xla_data_pb2 import DotDimensionNumbers

from nmt.model.single_program.fences import fence


def product(left: tf.Tensor, right: tf.Tensor, transpose_b: bool = False) -> tf.Tensor:
    axes = DotDimensionNumbers(
        lhs_contracting_dimensions=[1], rhs_contracting_dimensions=[int(transpose_b)]
    )
    sides = tf.cast(left, tf.bfloat16), tf.cast(right, tf.bfloat16)
    return xla.dot_general(*sides, axes, preferred_element_type=tf.float32.as_numpy_dtype)


@tf.custom_gradient
def kernel_product(inputs: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, object]:
    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # The fast product takes no transposed left side, and XLA would undo a plain transpose.
        flat = tf.reshape(tf.transpose(tf.cast(inputs, tf.bfloat16)), [-1])
        columns = tf.reshape(fence(flat)[0], inputs.shape[::-1])
        return product(upstream, kernel, True), product(columns, upstream)

    return product(inputs, kernel), gradient
