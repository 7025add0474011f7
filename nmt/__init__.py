"""Training for neural machine translation, with the same result on any hardware split."""

__version__ = "0.3.1"
