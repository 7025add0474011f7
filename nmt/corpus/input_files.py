"""Lists the files that a config reads, so that no output replaces one."""

from collections.abc import Iterator

from nmt.config.paths import CORPUS_KEYS, named_paths
from nmt.config.resolver import ResolvedConfig
from nmt.config.schema import RunConfig
from nmt.corpus.formats.finding import files_in


def input_files(request: ResolvedConfig) -> list[str]:
    return [*request.config_files, *data_files(request.config)]


def data_files(config: RunConfig) -> Iterator[str]:
    """Yields every file that the `data` section names."""
    data = config.data
    for key, path in named_paths(data.model_dump()):
        yield path
        if key in CORPUS_KEYS:
            yield from files_in(path, data.source_language, data.target_language)
