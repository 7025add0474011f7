"""Cuts a function and its gradient into two compiled programs.

TensorFlow's own gradient of a compiled function would hand twice as many tensors from the first to
the second: it repeats those that have several names, and keeps some that are never read.
"""

from collections.abc import Callable, Sequence
from itertools import compress

import tensorflow as tf
from tensorflow import Tensor
from tensorflow.python.eager import record

# These take no time, so the backward program repeats them where it needs their results.
_FREE = {"Const", "Identity", "Reshape"}
# These it repeats if it has their inputs anyway, which saves a fifth of the memory.
_CHEAP = _FREE | {"AddV2", "Cast", "ConcatV2", "Mul", "Transpose"}


class TwoPrograms:
    """`function` of tensors of `specs`, differentiable in those for which `needs_gradient`."""

    def __init__(
        self,
        function: Callable[..., Tensor],
        specs: Sequence[tf.TensorSpec],
        needs_gradient: Sequence[bool],
    ) -> None:
        self._needs_gradient = needs_gradient
        with tf.__internal__.FuncGraph("passes").as_default() as graph:
            inputs = [tf.compat.v1.placeholder(spec.dtype, spec.shape) for spec in specs]
            sources = list(compress(inputs, needs_gradient))
            with tf.GradientTape() as tape:
                tape.watch(sources)
                output = function(*inputs)
            forward = set(graph.get_operations())
            upstream = tf.compat.v1.placeholder(output.dtype, output.shape)
            gradients = tape.gradient(output, sources, upstream, "zero") if sources else []
            # That of a gathered table is sparse, and a program can return only tensors.
            gradients = [tf.convert_to_tensor(gradient) for gradient in gradients]

        kept = _worth_keeping(gradients, forward)
        # The forward program returns the output first, and none of its own inputs.
        made = [tensor for tensor in kept if tensor.op.type != "Placeholder"]
        made = list({tensor.name: tensor for tensor in (_origin(output), *made)}.values())
        names = [tensor.name for tensor in (*inputs, *made)]
        self._kept = [names.index(tensor.name) for tensor in kept]  # places in inputs + made
        library = graph.as_graph_def().library  # the bodies of loops
        self._forward = _program(inputs, made, library)
        self._backward = _program([upstream, *kept], gradients, library)

    def __call__(self, *inputs: Tensor) -> Tensor:
        @tf.custom_gradient
        def run(*inputs: Tensor) -> tuple[Tensor, object]:
            with record.stop_recording():
                held = [*inputs, *self._forward(*inputs)]

            def gradient(upstream: Tensor) -> list[Tensor | None]:
                gradients = iter(self._backward(upstream, *(held[place] for place in self._kept)))
                return [next(gradients) if needed else None for needed in self._needs_gradient]

            return held[len(inputs)], gradient

        return run(*inputs)


def _worth_keeping(gradients: list[Tensor], forward: set[tf.Operation]) -> list[Tensor]:
    """The tensors that the `forward` operations must hand to the backward program."""

    def is_computed(tensor: Tensor) -> bool:
        return tensor.op in forward and tensor.op.type not in _FREE

    _, needed = _walk(gradients, is_computed)
    needed_names = {tensor.name for tensor in needed}

    def is_cheap(tensor: Tensor) -> bool:
        return tensor.op.type in _CHEAP and all(
            part.name in needed_names or part.op.type == "Placeholder" or is_cheap(part)
            for part in map(_origin, tensor.op.inputs)
        )

    _, kept = _walk(gradients, lambda tensor: is_computed(tensor) and not is_cheap(tensor))
    return kept


def _program(
    inputs: list[Tensor], outputs: list[Tensor], library: object
) -> Callable[..., list[Tensor]]:
    """Compiles the part of a graph that lies between `inputs` and `outputs`."""
    places = {tensor.name: place for place, tensor in enumerate(inputs)}

    def name(tensor: Tensor) -> str:
        name = _origin(tensor).name
        return f"given_{places[name]}:0" if name in places else name

    def program(*values: Tensor) -> list[Tensor]:
        part = tf.compat.v1.GraphDef(library=library)
        for place, value in enumerate(values):
            node = part.node.add(name=f"given_{place}", op="Placeholder")
            node.attr["dtype"].type = value.dtype.as_datatype_enum
        operations, _ = _walk(outputs, lambda tensor: tensor.name in places)
        for operation in operations:
            node = operation.node_def
            node.input[:] = map(name, operation.inputs)
            node.attr.pop("_class", None)  # it may ask for the device of a node that is left out
            part.node.append(node)
        given = {f"given_{place}": value for place, value in enumerate(values)}
        wanted = [name(tensor) for tensor in outputs]
        return tf.import_graph_def(part, given, wanted, name="part")

    return tf.function(program, jit_compile=True, autograph=False)


def _walk(
    outputs: list[Tensor], is_given: Callable[[Tensor], bool]
) -> tuple[list[tf.Operation], list[Tensor]]:
    """The operations that compute `outputs` from given tensors, and the given ones they read."""
    operations, given, waiting = {}, {}, list(outputs)
    while waiting:
        tensor = _origin(waiting.pop())
        if is_given(tensor):
            given[tensor.name] = tensor
        elif tensor.op.name not in operations:
            operations[tensor.op.name] = tensor.op
            waiting += tensor.op.inputs
    return list(operations.values()), list(given.values())


def _origin(tensor: Tensor) -> Tensor:
    """The tensor behind the IdentityN operations that `tf.custom_gradient` adds."""
    while tensor.op.type == "IdentityN":
        tensor = tensor.op.inputs[tensor.value_index]
    return tensor
