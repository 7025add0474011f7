"""`tf`, imported on first use, so that a formula can sit beside keys that load without TensorFlow.

Not `lazy_loader.load`: its stand-in in `sys.modules` passes for a loaded TensorFlow, any scan of
the modules starts the import, and before Python 3.12 it is not safe on threads.
"""

from importlib import import_module
from typing import Any


class _TensorFlow:
    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("tensorflow"), name)


tf: Any = _TensorFlow()
