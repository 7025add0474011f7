"""Training for neural machine translation, with the same result on any hardware split.

Start at `train`, `check` and `load`, in `api.py`. They load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nmt import errors
    from nmt.api import CheckedPlan, Hook, Model, Run, check, load, train

__version__ = "0.4.0"
__all__ = ["CheckedPlan", "Hook", "Model", "Run", "check", "errors", "load", "train"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return (
        import_module("nmt.errors") if name == "errors" else getattr(import_module("nmt.api"), name)
    )


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
