"""OLD: until its callers have moved to `pipeline.py`."""

from typing import Any

from nmt.inference.engines.checkpoint import CheckpointEngine
from nmt.inference.pipeline import Pipeline
from nmt.runtime.backend import current_backend


class Translator(CheckpointEngine):
    search: Any

    def __init__(self, model: Any, codec: Any, config: Any, backend: Any = None) -> None:
        backend = backend or current_backend()
        self.engine = CheckpointEngine(model, config.train.precision, 2**40, backend)
        self.pipeline = Pipeline(self.engine, codec, config)
        self.pipeline.warn_of_unused_keys()
        self.codec, self.params = codec, config.params
        self.search = self.engine.searcher(codec, config.params)

    def translate(self, lines: Any, batcher: Any, n_best: int = 1) -> Any:
        size = batcher.config.batch_size
        return self.pipeline.updated("infer", n_best=n_best, batch_size=size).translate(lines)

    def _memory(self, length: int) -> int:
        return self.engine.sentence_bytes(self.codec, self.params, length)

    def _program(self, batcher: Any, length: int) -> Any:
        self.engine.batcher.allowance = batcher.allowance
        return self.engine.search_program(self.codec, self.params, batcher.config, length)


Translator.token_losses = CheckpointEngine.token_losses  # type: ignore[method-assign]
CheckpointEngine.token_losses = lambda *a: Translator.token_losses(*a)  # type: ignore[method-assign]
