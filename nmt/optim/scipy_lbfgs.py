"""SciPy's L-BFGS-B, advanced one loss evaluation at a time so that a run can stop and resume."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import psutil
import tensorflow as tf

from nmt.optim.optimizer import Optimizer, Rows
from nmt.optim.options import ParameterError
from nmt.optim.rules.lbfgs import Lbfgs
from nmt.optim.settings import Settings
from nmt.optim.weights import Weight, state_variable

_NEEDS_SCIPY = "L-BFGS needs: pip install 'scipy>=1.15'"
_START, _ITERATE_ACCEPTED, _WANTS_EVALUATION, _STOP = 0, 1, 3, 5  # SciPy's task codes


class LbfgsOptimizer(Optimizer):
    """Between updates the weights are the next point to try; evaluation uses the last accepted."""

    runs_in_graph = False

    def __init__(self, rule: Lbfgs, settings: Settings) -> None:
        super().__init__(settings, lambda _: 0.0)
        self.rule = rule
        try:
            # `scipy.optimize.minimize` drives this same routine, but cannot pause it for a
            # checkpoint. A test holds the two to the same path.
            from scipy.optimize._lbfgsb import setulb
        except ImportError:
            raise ParameterError.at("optimizer", _NEEDS_SCIPY) from None
        self._setulb = setulb

    def build(self, weights: Sequence[Weight]) -> None:
        super().build(weights)
        size = sum(math.prod(weight.shape) for weight in weights)
        needed, free = self.rule.memory(size), psutil.virtual_memory().available
        workspace = self.rule.workspace_size(size)
        if needed > free or workspace >= 2**31:
            limit = f"{free / 1e9:.1f} GB is free" if needed > free else "SciPy cannot index that"
            raise ParameterError.at(
                "optimizer_params.maxcor",
                f"a history of {self.rule.maxcor} for {size:,} parameters needs "
                f"{needed / 1e9:.1f} GB, and {limit}; lower maxcor or freeze variables",
            )
        floats = {"x": size, "wa": workspace, "dsave": 29}
        integers = {"iwa": 3 * size, "task": 2, "lsave": 4, "isave": 44, "ln_task": 2}
        integers["counts"] = 2  # ours: the iterations and the evaluations so far
        self.state = {
            name: state_variable(f"slots/lbfgs/{name}", np.zeros(length, kind))
            for lengths, kind in ((floats, np.float64), (integers, np.int32))
            for name, length in lengths.items()
        }
        self.evaluation_weights = {
            weight.name: state_variable(f"slots/{weight.name}/accepted", weight.variable.value())
            for weight in weights
        }
        self.variables += [*self.state.values(), *self.evaluation_weights.values()]

    @property
    def finished(self) -> bool:  # type: ignore[override]
        return int(self.state["task"][0]) not in (_START, _WANTS_EVALUATION)

    def restart(self) -> None:
        for name in ("task", "counts"):
            self.state[name].assign([0, 0])

    def retreat(self) -> None:
        """Goes back from a trial point to the last accepted one."""
        for weight in self.weights:
            weight.variable.assign(self.evaluation_weights[weight.name])

    def update(
        self, gradients: Sequence[tf.Tensor], rows: Sequence[Rows], rate: tf.Tensor, loss: tf.Tensor
    ) -> None:
        if self.finished:
            return
        state = {name: variable.numpy() for name, variable in self.state.items()}
        task, gradient = state["task"], _flatten(gradients)
        iterations, evaluations = state["counts"]
        if task[0] == _START:
            state["x"] = _flatten([weight.variable for weight in self.weights])
            self._accept()
            self._advance(state, float(loss), gradient)  # it asks for the point that we have
        evaluations += 1
        self._advance(state, float(loss), gradient)
        while task[0] == _ITERATE_ACCEPTED:
            self._accept()
            iterations += 1
            if iterations >= self.rule.maxiter or evaluations > self.rule.evaluation_limit:
                task[0] = _STOP
            else:
                self._advance(state, float(loss), gradient)
        state["counts"][:] = iterations, evaluations
        for name, variable in self.state.items():
            variable.assign(state[name])
        ends = np.cumsum([math.prod(weight.shape) for weight in self.weights])
        for weight, values in zip(self.weights, np.split(state["x"], ends[:-1]), strict=True):
            weight.variable.assign(tf.cast(values.reshape(weight.shape), weight.variable.dtype))
        self.iterations.assign_add(1)

    def _accept(self) -> None:
        for weight in self.weights:
            self.evaluation_weights[weight.name].assign(weight.variable)

    def _advance(self, state: dict[str, np.ndarray], loss: float, gradient: np.ndarray) -> None:
        """One call of SciPy's routine, which changes `state` in place."""
        rule, size = self.rule, len(gradient)
        no_bounds = np.zeros(size), np.zeros(size), np.zeros(size, np.int32)
        tolerances = rule.ftol / np.finfo(float).eps, rule.gtol
        work = (state[name] for name in ("wa", "iwa", "task", "lsave", "isave", "dsave"))
        arguments = state["x"], *no_bounds, loss, gradient, *tolerances, *work
        self._setulb(rule.maxcor, *arguments, rule.maxls, state["ln_task"])


def _flatten(tensors: Sequence[Any]) -> np.ndarray:
    return np.concatenate([tensor.numpy().ravel() for tensor in tensors], dtype=np.float64)
