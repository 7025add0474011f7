"""Undoes what a loss assigned, such as BatchNorm's statistics, when its update is dropped."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from nmt.optim.weights import late_variable

# The operations that change the variable which is their first input.
_WRITERS = ("Assign", "ResourceScatter", "ResourceStridedSliceAssign", "RngReadAndSkip")


class Rollback:
    """Keeps a copy of only those variables that the loss's graph writes to.

    When functions run eagerly there is no graph to read, and `untrained` are copied instead.
    """

    def __init__(self, untrained: Sequence[tf.Variable] = ()) -> None:
        self._untrained = untrained
        self._copies: dict[Any, tf.Variable] = {}  # by a reference to the variable's handle
        self._is_open: tf.Variable  # whether the copies are from the pending update's start
        self._runs_at_once = False  # a caller's graph may run long after it is traced

    def begin(self, trace: Callable[[], object]) -> None:
        """Call it before each micro-batch. It takes the copies before an update's first."""
        self._runs_at_once = False
        if not tf.executing_eagerly():
            trace()  # a caller's graph must know now what to copy
        elif tf.config.functions_run_eagerly():
            self._guard((variable.handle, variable.dtype) for variable in self._untrained)
        if self._copies:
            self._begin()
        self._runs_at_once = tf.executing_eagerly()

    def end(self, undo: bool) -> None:
        if self._copies:
            if undo:
                self._undo()
            self._is_open.assign(False)

    @tf.autograph.experimental.do_not_convert
    def guard_what_was_traced(self) -> None:
        """Call it after tracing the loss. The graph has yet to run, so the values are still old."""
        if tf.executing_eagerly():
            return
        graph = tf.compat.v1.get_default_graph()
        definition = graph.as_graph_def()
        functions = {function.signature.name: function for function in definition.library.function}
        written = dict(_written(definition.node, functions))
        self._guard(
            (handle, written[inner.op.name])
            for handle, inner in graph.captures
            if inner.op.name in written
        )

    def _guard(self, variables: Iterable[tuple[tf.Tensor, tf.DType]]) -> None:
        with tf.init_scope():
            for handle, dtype in variables:
                # A variable that the loss is just making has no value, and brings a second trace.
                has_value = tf.raw_ops.VarIsInitializedOp(resource=handle)
                if handle.ref() in self._copies or not has_value:
                    continue
                if not self._copies:
                    self._is_open = late_variable("rollback/is_open", False)
                value = tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype)
                self._copies[handle.ref()] = late_variable("rollback/copy", value)
                self._begin = tf.function(self._copy_if_closed, autograph=False)
                self._undo = tf.function(self._restore_if_open, autograph=False)
                self._is_open.assign(self._is_open | self._runs_at_once)

    def _copy_if_closed(self) -> None:
        def copy() -> None:
            for handle, kept in self._copies.items():
                kept.assign(tf.raw_ops.ReadVariableOp(resource=handle.deref(), dtype=kept.dtype))
            self._is_open.assign(True)

        tf.cond(self._is_open, lambda: None, copy)

    def _restore_if_open(self) -> None:
        def restore() -> None:
            for handle, kept in self._copies.items():
                tf.raw_ops.AssignVariableOp(resource=handle.deref(), value=kept)

        tf.cond(self._is_open, restore, lambda: None)


def _written(nodes: Iterable[Any], functions: Mapping[str, Any]) -> Iterator[tuple[str, tf.DType]]:
    """The name and type of each variable that `nodes` change, also in calls, branches and loops."""
    for node in nodes:
        if node.op.startswith(_WRITERS):
            kinds = [node.attr[key].type for key in ("dtype", "T") if key in node.attr]
            yield node.input[0], tf.as_dtype(kinds[0]) if kinds else tf.int64
        if node.op.endswith(("Call", "If", "Case", "While")):
            given = [name for name in node.input if not name.startswith("^")]
            called = [f.name for a in node.attr.values() for f in (a.func, *a.list.func)]
            for function in (functions[name] for name in called if name):
                # Matched from the end, since a branch does not get the condition.
                own = [argument.name for argument in function.signature.input_arg]
                outer = dict(zip(reversed(own), reversed(given), strict=False))
                for name, dtype in _written(function.node_def, functions):
                    if name in outer:
                        yield outer[name], dtype
