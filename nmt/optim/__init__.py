"""Optimization for any TensorFlow or Keras 3 model. Start at `optimize_loss`, in `train_op.py`.

`__init__.pyi` lists the public names. Each is imported on first use, so that `settings` can
validate a config without TensorFlow.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
