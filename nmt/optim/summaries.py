"""TensorBoard summaries of an update, under the tags of OpenNMT-tf and TF-Slim."""

import tensorflow as tf

from nmt.optim.clipping import clips
from nmt.optim.reduction import MeanReduction
from nmt.optim.result import Result


def write_summaries(
    reduction: MeanReduction, step: tf.Tensor, result: Result, with_loss_scale: bool
) -> None:
    """Describes the pending update, which will be number `step`."""
    wanted, scalars = reduction.settings.summaries, {}
    if "loss" in wanted:
        scalars["loss"] = result.loss
    if "learning_rate" in wanted:
        scalars["optim/learning_rate"] = result.learning_rate
    if "global_gradient_norm" in wanted or "gradient_norm" in wanted:
        scalars["optim/global_norm/gradient_norm"] = result.gradient_norm
        if clips(reduction.settings):
            scalars["optim/global_norm/clipped_gradient_norm"] = result.clipped_gradient_norm
    if with_loss_scale:
        scalars["optim/loss_scale"] = result.loss_scale
    with tf.name_scope(""):  # keeps the tags whole inside a caller's graph
        if "gradient_norm" in wanted or "gradients" in wanted:
            gradients = reduction.gradients().values
            for weight, gradient in zip(reduction.weights, gradients, strict=True):
                if "gradient_norm" in wanted:
                    scalars[f"gradient_norm/{weight.name}_0"] = tf.norm(gradient)
                if "gradients" in wanted:
                    tf.summary.histogram(f"gradients/{weight.name}_0", gradient, step)
        for tag, value in scalars.items():
            tf.summary.scalar(tag, value, step)
