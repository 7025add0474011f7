"""A config from files, and back to a file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from nmt.config.resolver import Reading, resolve, users_layers
from nmt.config.schema import RunConfig
from nmt.config.validation import SECTIONS as SECTIONS
from nmt.config.validation import known_keys as known_keys

CONFIG_FILE = "config.yml"
RESOLVED_HEADER = b"# The resolved config, written by nmt-main.\n"


def load_config(
    files: Sequence[str | Path],
    overrides: dict[str, Any] | None = None,
    ignore_unknown_keys: bool = False,
    run_dir: str | None = None,
    data_dir: str | None = None,
) -> RunConfig:
    """What the user wrote, without the defaults of any run. `overrides` may have dotted keys."""
    reading = Reading(ignore_unknown_keys, run_dir, data_dir)
    return resolve(users_layers(files, overrides), reading).final()


def dump_config(config: RunConfig) -> bytes:
    def quote_if_needed(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
        is_word = text[:1].isalpha() and text != "None"  # others might be read back as numbers
        return dumper.represent_scalar("tag:yaml.org,2002:str", text, None if is_word else "'")

    dumper: Any = type("Dumper", (yaml.SafeDumper,), {})
    dumper.add_representer(str, quote_if_needed)
    text = yaml.dump(config.to_dict(), Dumper=dumper, sort_keys=False, allow_unicode=True)
    return RESOLVED_HEADER + text.encode()
