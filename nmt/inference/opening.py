"""Opens any trained model or export, with its run's settings under the user's."""

import math
import os
from collections.abc import Callable, Collection, Mapping, Set
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from nmt.checkpoints.stored_model import StoredModel
from nmt.checkpoints.stored_settings import for_translating
from nmt.config.data import DataConfig
from nmt.config.resolver import ResolvedConfig
from nmt.config.schema import InferConfig, ParamsConfig, RunConfig
from nmt.console import log, warn
from nmt.corpus.languages import distance
from nmt.errors import UserError
from nmt.inference.contradictions import warn_of_contradictions
from nmt.inference.engines.base import Engine
from nmt.inference.engines.ctranslate2 import ON_CPU, CTranslate2Engine
from nmt.inference.pipeline import Pipeline
from nmt.interop.description import is_export, is_saved_model, read_description
from nmt.interop.sources import open_model
from nmt.model.family import best_precision
from nmt.optim.options import suggest
from nmt.runtime.backend import MARGIN
from nmt.runtime.process import Process
from nmt.tokens.codec import Codec
from nmt.tokens.directions import LANGUAGE_KEYS, directed, has_own_tags, narrowed
from nmt.tokens.markup.settings import with_markup
from nmt.tokens.prefixes import missing_tag, with_prefixes

# The keywords that hold for one call, each with the sections in which it sets its key.
_KEYWORDS = {
    **dict.fromkeys(ParamsConfig.DECODING_KEYS, ["params"]),
    **dict.fromkeys([*LANGUAGE_KEYS, "source_prefix", "target_prefix", "glossary"], ["data"]),
    **dict.fromkeys(["batch_size", "batch_type"], ["infer", "score", "eval"]),
    "seed": ["train"],
    **dict.fromkeys(["maximum_features_length", "split_sentences"], ["infer"]),
}
_CTRANSLATE2_KEYS = {"device", "threads", "compute_type"}


@dataclass(frozen=True)
class OpenedModel:
    """A model or an export, with a config. The weights load with its first `pipeline`, so faults
    in the keys, the languages and the files show before that."""

    path: Path
    step: int
    settings: dict[str, Any]  # its run's config, as plain data
    codec: Codec
    request: ResolvedConfig  # the user's keys
    config: RunConfig  # those, over the settings
    asked: Set[str]  # the language keys of flags or keywords, which outrank a config's
    engine: Callable[[], Engine]

    def pipeline(self, data: DataConfig | None = None) -> Pipeline:
        """In the direction of `data`, which is the config's or a validation set's."""
        data = data or self.config.data
        codec = in_direction(self.codec, data, self.step, self.asked, self.settings)
        if not codec.directions and (fault := missing_tag(codec, data)):
            warn(fault)
        return Pipeline(self.engine(), codec, self.config.model_copy(update={"data": data}))

    def with_keywords(
        self, keywords: Mapping[str, Any], infer_keys: Collection[str] = ()
    ) -> "OpenedModel":
        """The same engine with other keys. `infer_keys` are further keywords to allow."""
        if not keywords:
            return self
        sections = _KEYWORDS | dict.fromkeys(infer_keys, ["infer"])
        keys: dict[str, Any] = {}
        for key, value in keywords.items():
            if key not in sections:
                raise UserError(f"{key}: is not a decoding key; {suggest(key, sections)}")
            keys |= {f"{section}.{key}": value for section in sections[key]}
        request = self.request.overridden(keys, "translate")
        config = _over_settings(request, self.settings)
        codec = with_markup(self.codec, config.data) if keywords.get("glossary") else self.codec
        asked = self.asked | {key for key in LANGUAGE_KEYS if keywords.get(key)}
        return replace(self, codec=codec, request=request, config=config, asked=asked)

    def loaded(self) -> "OpenedModel":
        """Loads the weights now, and lets go of whatever they were read from."""
        engine = self.engine()
        return replace(self, engine=lambda: engine)


def open_any(
    request: ResolvedConfig, source: str | None, process: Process, asked: Collection[str] = ()
) -> OpenedModel:
    """The model or export that `source` names, or else the run in `model_dir`."""
    if source and is_export(Path(source)):
        path, data = Path(source).expanduser(), request.config.data
        step, codec, settings = read_description(path)
        engine = partial(export_engine, path, codec, settings, request.config.infer)
        codec = with_markup(with_prefixes(codec, data), data)
        config = _over_settings(request, settings)
        if config.train.precision not in ("auto", "float32"):
            warn("train.precision has no effect on an export; choose its --quantization instead")
        if config.train.memory_budget:
            warn("train.memory_budget has no effect on an export; lower its batch_size instead")
    else:
        stored, config = open_for_use(request, source)
        path, step, codec, settings = stored.path, stored.step, stored.codec, stored.settings
        request = _without_lost_glossary(request, stored)
        engine = partial(_checkpoint_engine, stored, config, process)
    if not is_export(path) or is_saved_model(path):
        for key in config.infer.model_dump(include=_CTRANSLATE2_KEYS, exclude_defaults=True):
            warn(f"infer.{key} has no effect on {path}, which is no ctranslate2 export")
    return OpenedModel(path, step, settings, codec, request, config, set(asked), cache(engine))


def open_for_use(
    request: ResolvedConfig, source: str | None, prefixes: bool = True
) -> tuple[StoredModel, RunConfig]:
    """A model whose weights can be read, so not an export. With `prefixes`, its codec gets the
    request's prefixes and terms."""
    path = source or request.config.model_dir
    if not path:
        raise UserError("model_dir: is required; set it in the config, or pass --checkpoint_path")
    model = open_model(path, request.config, by_name=bool(source))
    log.info("Using %s (step %s)", model.path, f"{model.step:,}")
    warn_of_contradictions(model, request.config)
    request = _without_lost_glossary(request, model)
    if prefixes:
        data = request.config.data
        model.codec = with_markup(with_prefixes(model.codec, data), data)
    return model, _over_settings(request, model.settings)


def in_direction(
    codec: Codec, data: DataConfig, step: int, asked: Collection[str], settings: dict[str, Any]
) -> Codec:
    """The codec with the prefixes for the languages of `data`. `settings` may record its own."""
    for key in () if codec.directions or has_own_tags(codec) else sorted(asked):
        if not (recorded := settings["data"].get(key)):
            warn("the model does not record its languages, so it translates as it was trained to")
        elif distance(getattr(data, key), recorded) is None:
            warn(f"the model's {key} is {recorded}, and it translates as it was trained to")
    return directed(codec, narrowed(codec, data, asked), insists=bool(asked) or not step)


def export_engine(path: Path, codec: Codec, settings: dict, infer: InferConfig = ON_CPU) -> Engine:
    if not is_saved_model(path):
        return CTranslate2Engine(path, codec, infer)
    from nmt.inference.engines.saved_model import SavedModelEngine  # it loads TensorFlow

    return SavedModelEngine(path, codec, settings)


def _checkpoint_engine(model: StoredModel, config: RunConfig, process: Process) -> Engine:
    device = process.start(config.data.cache_dir)  # before anything imports TensorFlow
    from nmt.inference.engines.checkpoint import CheckpointEngine
    from nmt.model.transformer import Transformer

    layout, precision = model.layout, str(config.train.precision)
    if precision == "auto":
        stored = model.settings.get("train", {}).get("precision")
        precision = stored or best_precision(device, layout.config)
    used = device.backend.runtime_bytes + 4 * sum(map(math.prod, layout.shapes.values()))
    allowance = int(device.memory_within(config.train.memory_budget) / MARGIN) - used
    return CheckpointEngine(Transformer(layout, model.weight), precision, allowance, device.backend)


def _without_lost_glossary(request: ResolvedConfig, model: StoredModel) -> ResolvedConfig:
    """A model holds the terms of its run's glossary, so that file need no longer exist."""
    glossary = request.config.data.glossary
    is_its_own = isinstance(glossary, str) and glossary == model.settings["data"].get("glossary")
    if is_its_own and not os.path.exists(str(glossary)):
        return request.overridden({"data.glossary": None}, str(model.path))
    return request


def _over_settings(request: ResolvedConfig, settings: dict[str, Any]) -> RunConfig:
    return request.over(*for_translating(settings, request.config)).final()
