"""TensorFlow reads `[1]`, `*`, `?` and `\\` in a path as patterns."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def plain_name(folder: Path) -> Iterator[str]:
    """Yields a temporary link to `folder`, whose name has none of those."""
    with tempfile.TemporaryDirectory() as scratch:
        link = Path(scratch, "model")
        link.symlink_to(folder.absolute())
        yield str(link)
