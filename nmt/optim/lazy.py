"""`tf`, imported on first use, so that a formula can sit beside keys that load without TensorFlow.

`lazy_loader.load` does not fit. It puts its stand-in into `sys.modules`, where it passes for a
loaded TensorFlow and where any scan of the modules starts the import, and before Python 3.12 two
threads can see it half loaded.
"""

from importlib import import_module
from typing import Any


class _TensorFlow:
    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("tensorflow"), name)


tf: Any = _TensorFlow()
