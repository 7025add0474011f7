"""Update rules. Importing a module registers its rules in `RULES`."""

from nmt.optim.rules import adafactor, adam, adaptive, lbfgs, muon, sgd  # noqa: F401
from nmt.optim.rules.base import RULES, Rule

__all__ = ["RULES", "Rule"]
