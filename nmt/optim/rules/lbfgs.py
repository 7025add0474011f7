"""The keys of L-BFGS, which moves all weights as one vector: see `scipy_lbfgs.py`."""

from nmt.optim.options import Count, NonNegative
from nmt.optim.rules.base import RULES, Rule


@RULES.register("L-BFGS", "L-BFGS-B")
class Lbfgs(Rule):
    maxcor: Count = 100
    ftol: NonNegative = 0
    gtol: NonNegative = 1e-8
    maxiter: Count = 15000
    maxfun: Count | None = None
    maxls: Count = 50

    @property
    def evaluation_limit(self) -> int:
        return self.maxfun or int(1.25 * self.maxiter)

    def workspace_size(self, parameters: int) -> int:
        """The float64 values that SciPy works in; most are the history."""
        return (2 * self.maxcor + 5) * parameters + 11 * self.maxcor**2 + 8 * self.maxcor

    def memory(self, parameters: int) -> int:
        """Bytes at the peak: the state lives in variables, and SciPy works on a copy."""
        return 3 * 8 * (self.workspace_size(parameters) + 6 * parameters)
