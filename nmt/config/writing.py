"""The resolved config as a file, which a run folder and each checkpoint hold."""

import yaml

from nmt.config.schema import RunConfig

CONFIG_FILE = "config.yml"
RESOLVED_HEADER = b"# The resolved config, written by nmt-main.\n"


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.Node:
        is_word = text[:1].isalpha() and text != "None"  # others might be read back as numbers
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if is_word else "'")


_Dumper.add_representer(str, _Dumper.represent_text)


def dump_config(config: RunConfig) -> bytes:
    text = yaml.dump(config.to_dict(), Dumper=_Dumper, sort_keys=False, allow_unicode=True)
    return RESOLVED_HEADER + text.encode()
