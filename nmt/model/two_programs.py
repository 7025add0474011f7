"""Cuts a function and its gradient into two compiled programs.

TensorFlow's own gradient of a compiled function would hand twice as many tensors from the first to
the second: it repeats those that have several names, and keeps some that are never read.
"""

from collections.abc import Callable, Sequence

import tensorflow as tf
from tensorflow.python.eager import record

# These take no time, so the backward program repeats them where it needs their results.
_FREE = {"Const", "Identity", "Reshape"}
# These it repeats if it has their inputs anyway, which saves a fifth of the memory.
_CHEAP = _FREE | {"AddV2", "Cast", "ConcatV2", "Mul", "Transpose"}


class TwoPrograms:
    """`function` of tensors with fixed shapes, differentiable in those that are `wanted`."""

    def __init__(
        self,
        function: Callable[..., tf.Tensor],
        specs: Sequence[tf.TensorSpec],
        wanted: Sequence[bool],
    ) -> None:
        self._wanted = wanted
        with tf.__internal__.FuncGraph("passes").as_default() as graph:
            inputs = [tf.compat.v1.placeholder(spec.dtype, spec.shape) for spec in specs]
            sources = [tensor for tensor, chosen in zip(inputs, wanted, strict=True) if chosen]
            with tf.GradientTape() as tape:
                tape.watch(sources)
                output = function(*inputs)
            forward = set(graph.get_operations())
            upstream = tf.compat.v1.placeholder(output.dtype, output.shape)
            gradients = tape.gradient(output, sources, upstream, "zero") if sources else []

        kept = _worth_keeping(gradients, forward)
        # The forward program returns the output first, and none of its own inputs.
        made = [tensor for tensor in kept if tensor.op.type != "Placeholder"]
        made = list({tensor.name: tensor for tensor in (_origin(output), *made)}.values())
        names = [tensor.name for tensor in (*inputs, *made)]
        self._kept = [names.index(tensor.name) for tensor in kept]
        library = graph.as_graph_def().library  # the bodies of loops
        self._forward = _program(inputs, made, library)
        self._backward = _program([upstream, *kept], gradients, library)

    def __call__(self, *inputs: tf.Tensor) -> tf.Tensor:
        @tf.custom_gradient
        def run(*inputs: tf.Tensor) -> tuple[tf.Tensor, object]:
            with record.stop_recording():
                held = [*inputs, *self._forward(*inputs)]

            def gradient(upstream: tf.Tensor) -> list[tf.Tensor | None]:
                gradients = iter(self._backward(upstream, *(held[place] for place in self._kept)))
                return [next(gradients) if chosen else None for chosen in self._wanted]

            return held[len(inputs)], gradient

        return run(*inputs)


def _worth_keeping(gradients: list[tf.Tensor], forward: set[tf.Operation]) -> list[tf.Tensor]:
    """The tensors that the `forward` operations must hand to the backward program."""

    def is_computed(tensor: tf.Tensor) -> bool:
        return tensor.op in forward and tensor.op.type not in _FREE

    read = {tensor.name for tensor in _walk(gradients, is_computed)[1]}

    def is_cheap(tensor: tf.Tensor) -> bool:
        return tensor.op.type in _CHEAP and all(
            part.name in read or part.op.type == "Placeholder" or is_cheap(part)
            for part in map(_origin, tensor.op.inputs)
        )

    return _walk(gradients, lambda tensor: is_computed(tensor) and not is_cheap(tensor))[1]


def _program(
    inputs: list[tf.Tensor], outputs: list[tf.Tensor], library: object
) -> Callable[..., list[tf.Tensor]]:
    """Compiles the part of their graph that lies between them."""
    places = {tensor.name: place for place, tensor in enumerate(inputs)}

    def name(tensor: tf.Tensor) -> str:
        name = _origin(tensor).name
        return f"given_{places[name]}:0" if name in places else name

    def program(*values: tf.Tensor) -> list[tf.Tensor]:
        part = tf.compat.v1.GraphDef(library=library)
        for place, value in enumerate(values):
            node = part.node.add(name=f"given_{place}", op="Placeholder")
            node.attr["dtype"].type = value.dtype.as_datatype_enum
        for operation in _walk(outputs, lambda tensor: tensor.name in places)[0]:
            part.node.append(operation.node_def)
            part.node[-1].input[:] = map(name, operation.inputs)
        given = {f"given_{place}": value for place, value in enumerate(values)}
        wanted = [name(tensor) for tensor in outputs]
        return tf.import_graph_def(part, given, wanted, name="part")

    return tf.function(program, jit_compile=True, autograph=False)


def _walk(
    outputs: list[tf.Tensor], is_given: Callable[[tf.Tensor], bool]
) -> tuple[list[tf.Operation], list[tf.Tensor]]:
    """The operations that `outputs` take, and the given tensors at which those start."""
    operations, given, waiting = {}, {}, list(outputs)
    while waiting:
        if is_given(tensor := _origin(waiting.pop())):
            given[tensor.name] = tensor
        elif tensor.op.name not in operations:
            operations[tensor.op.name] = tensor.op
            waiting += tensor.op.inputs
    return list(operations.values()), list(given.values())


def _origin(tensor: tf.Tensor) -> tf.Tensor:
    """Looks through the marks that hand-written gradients leave."""
    while tensor.op.type == "IdentityN":
        tensor = tensor.op.inputs[tensor.value_index]
    return tensor
