"""Builds the configs that tests and benchmarks write out."""

from typing import Any


def with_keys(config: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """`config`, where each section of `changes` sets its keys and leaves the others."""
    changed = dict(config)
    for name, keys in changes.items():
        is_section = isinstance(keys, dict) and isinstance(config.get(name), dict)
        changed[name] = config[name] | keys if is_section else keys
    return changed
