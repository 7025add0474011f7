"""Turns what lower layers raise into the exceptions of `nmt.errors`."""

from collections.abc import Iterator
from contextlib import contextmanager

from nmt.errors import RunError, UserError
from nmt.optim.options import ParameterError
from nmt.runtime.compile_cache import raise_if_the_cache_failed


@contextmanager
def as_our_errors() -> Iterator[None]:
    try:
        yield
    except ParameterError as error:
        raise UserError(error) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        raise RunError(f"{error.filename or 'cannot write'}: {error.strerror or error}") from None
    except Exception as error:
        raise_if_the_cache_failed(error)
        if "Autotuning failed" in str(error):  # XLA may not say why each of its trials failed
            raise RunError(
                f"XLA found no kernel that runs on this GPU: {error}\nIf the card is nearly full, "
                "lower train.memory_budget; otherwise try XLA_FLAGS=--xla_gpu_autotune_level=0"
            ) from None
        raise
