"""Training for neural machine translation, with the same result on any hardware split.

Start at `train`, `check` and `load`, in `api.py`. `__init__.pyi` lists the public names, and each
is imported on first use.
"""

import lazy_loader

__version__ = "0.5.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
