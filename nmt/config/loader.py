"""Old import paths, until their callers have moved."""

from typing import Any

from nmt.config.resolver import Reading, resolve, users_layers
from nmt.config.writing import CONFIG_FILE  # noqa: F401


def load_config(files: Any, overrides: Any = None, **reading: Any) -> Any:
    return resolve(users_layers(files, overrides), Reading(**reading)).final()
