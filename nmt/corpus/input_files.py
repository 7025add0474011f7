"""Lists the files that a config reads, so that no output replaces one."""

from collections.abc import Iterator

from nmt.config.resolver import CORPUS_KEYS, PATH_KEYS, ResolvedConfig
from nmt.config.schema import RunConfig
from nmt.corpus.formats.finding import files_in


def input_files(request: ResolvedConfig) -> list[str]:
    return [*request.config_files, *data_files(request.config)]


def data_files(config: RunConfig) -> Iterator[str]:
    """Every file that the `data` section names."""
    waiting = list(config.data.model_dump(exclude_none=True, exclude={"corpora"}).items())
    waiting += (("", corpus.model_dump()) for corpus in config.data.corpora.values())
    while waiting:
        key, value = waiting.pop()
        if isinstance(value, dict | tuple) and key != "glossary":
            waiting += value.items() if isinstance(value, dict) else ((key, v) for v in value)
        elif isinstance(value, str) and key.endswith(PATH_KEYS):
            yield value
            if key in CORPUS_KEYS:
                yield from files_in(value, config.data.source_language, config.data.target_language)
