"""`tf`, imported on first use: a formula sits beside its typed keys, which load in milliseconds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any


class _TensorFlow:
    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("tensorflow"), name)


if TYPE_CHECKING:
    import tensorflow as tf
else:
    tf = _TensorFlow()

__all__ = ["tf"]
