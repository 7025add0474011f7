import numpy as np
import tensorflow as tf

from nmt.optim import optimize_loss

KERNEL = np.float32([[0.5, -1.0, 0.25], [2.0, 0.75, -0.5]])
BIAS = np.float32([0.3, -0.2, 0.1])


class Fed:
    """A kernel and a bias, under a loss whose gradients are the arguments that it is given."""

    def __init__(self, params, kernel=KERNEL, bias=BIAS, **options):
        self.kernel = tf.Variable(kernel, dtype=tf.float32, name="dense/kernel")
        self.bias = tf.Variable(bias, dtype=tf.float32, name="dense/bias")
        params = {"optimizer": "SGD", "learning_rate": 1.0} | params
        self.op, self.state = optimize_loss(
            self.loss, params, var_list=[self.kernel, self.bias], **options
        )

    def loss(self, kernel_gradient, bias_gradient, rows=None, count=None):
        if rows is None:
            total = tf.reduce_sum(self.kernel * kernel_gradient)
        else:
            total = tf.reduce_sum(tf.gather(self.kernel, rows) * tf.gather(kernel_gradient, rows))
        total += tf.reduce_sum(self.bias * bias_gradient)
        return total if count is None else (total, count)

    def __call__(self, kernel=0.0, bias=0.0, rows=None, count=None):
        return self.op(
            np.broadcast_to(np.float32(kernel), self.kernel.shape),
            np.broadcast_to(np.float32(bias), self.bias.shape),
            None if rows is None else np.int32(rows),
            None if count is None else np.array(count, np.float32),
        )


def values(variables):
    return {variable.name: variable.numpy().copy() for variable in variables}


def close(actual, expected, rtol=1e-5, atol=2e-6):
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=rtol, atol=atol)
