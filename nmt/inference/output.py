"""Opens the output of `infer` and `score`, so that a failure keeps the earlier file."""

import errno
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO

from nmt.errors import RunError, UserError
from nmt.files import new_file
from nmt.text import STDIN


def is_stream(path: str) -> bool:
    return path == STDIN or os.path.exists(path) and not os.path.isfile(path)


@contextmanager
def open_output(path: str) -> Iterator[IO[bytes]]:
    """A stream gets what is written at once, and a file once the block has ended well."""
    try:
        with _opened(path) as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        name = "standard output" if path == STDIN else path
        fault = f"{name}: cannot be written ({error.strerror or error})"
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise RunError(f"{fault}; free some space, or write elsewhere") from None
        raise UserError(f"{fault}; check the path and its permissions") from None


def _opened(path: str) -> AbstractContextManager[IO[bytes]]:
    if path == STDIN:
        return nullcontext(sys.stdout.buffer)
    if (descriptor := _descriptor(path)) is not None:  # to open it anew would undo a shell's `>>`
        return open(descriptor, "wb", closefd=False)
    if is_stream(path) or path.endswith("/"):
        return open(path, "wb")
    real = Path(os.path.realpath(path))  # a link stays a link
    if os.path.lexists(real):
        os.close(os.open(real, os.O_WRONLY))  # a rename would replace a read-only file
        if not os.access(real.parent, os.W_OK):
            return _copied_over(real)
    return new_file(real)


def _descriptor(path: str) -> int | None:
    """Returns the open descriptor that a path such as /dev/stdout or /dev/fd/3 stands for."""
    if named := re.fullmatch(r"/(?:dev|proc/self)/fd/(\d{1,9})", path):
        return int(named[1])
    for descriptor in (1, 2) if os.path.islink(path) else ():
        with suppress(OSError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return None


@contextmanager
def _copied_over(path: Path) -> Iterator[IO[bytes]]:
    with tempfile.NamedTemporaryFile() as file:
        yield file
        file.flush()
        shutil.copyfile(file.name, path)
