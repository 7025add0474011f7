"""How every verb opens a trained model: with its run's settings under the user's."""

import math
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from nmt.checkpoints.stored_model import StoredModel
from nmt.checkpoints.stored_settings import for_translating
from nmt.config.data import DataConfig
from nmt.config.layers import Rank, layers_of
from nmt.config.resolver import ResolvedConfig, resolve
from nmt.config.schema import Batching, RunConfig
from nmt.console import log, warn
from nmt.errors import UserError
from nmt.inference.contradictions import warn_of_contradictions
from nmt.interop.sources import open_model
from nmt.model.family import best_precision
from nmt.runtime.backend import MARGIN
from nmt.runtime.process import Process
from nmt.tokens.codec import Codec
from nmt.tokens.directions import LANGUAGE_KEYS, directed, has_own_tags, narrowed
from nmt.tokens.markup.settings import with_markup
from nmt.tokens.prefixes import missing_tag, with_prefixes

if TYPE_CHECKING:
    from nmt.inference.batching import Batcher
    from nmt.inference.translator import Translator


def open_for_use(
    request: ResolvedConfig, source: str | None, prefixes: bool = True
) -> tuple[StoredModel, RunConfig]:
    """The model that `source` names, or else the latest in `model_dir`."""
    given = request.config
    if not (path := source or given.model_dir):
        raise UserError("model_dir: is required; set it in the config, or pass --checkpoint_path")
    model = open_model(path, given, by_name=bool(source))
    log.info("Using %s (step %s)", model.path, f"{model.step:,}")
    warn_of_contradictions(model, given)
    glossary = given.data.glossary
    is_its_own = isinstance(glossary, str) and glossary == model.settings["data"].get("glossary")
    if is_its_own and not os.path.exists(str(glossary)):  # the model holds those terms itself
        gone = layers_of({"data.glossary": None}, Rank.SET, str(model.path))
        request = resolve([*request.layers, *gone], request.reading)
        given = request.config
    if prefixes:
        model.codec = with_markup(with_prefixes(model.codec, given.data), given.data)
    return model, request.over(*for_translating(model.settings, given)).final()


def in_direction(codec: Codec, data: DataConfig, step: int, given: Mapping[str, Any]) -> Codec:
    """`given` has a call's flags or keywords, whose languages count for more than a config's."""
    asked = [key for key in LANGUAGE_KEYS if given.get(key)]
    if asked and not (codec.directions or has_own_tags(codec)):
        warn("the model does not record its languages, so it translates as it was trained to")
    return directed(codec, narrowed(codec, data, asked), insists=bool(asked) or not step)


def load_translator(
    model: StoredModel, config: RunConfig, batching: Batching, process: Process
) -> tuple["Translator", "Batcher"]:
    if not model.codec.directions and (fault := missing_tag(model.codec, config.data)):
        warn(fault)
    if model.codec.markup and (config.infer.with_alignments or config.score.with_alignments):
        raise UserError(
            "with_alignments: this model sees its placeholders and terms as other words, so its "
            "links would be wrong; remove the key"
        )
    device = process.start(config.data.cache_dir)
    from nmt.inference.batching import Batcher
    from nmt.inference.translator import Translator
    from nmt.model.transformer import Transformer

    layout = model.layout
    if config.train.precision == "auto":
        stored = model.settings.get("train", {}).get("precision")
        config = config.updated("train", precision=stored or best_precision(device, layout.config))
    used = device.backend.runtime_bytes + 4 * sum(map(math.prod, layout.shapes.values()))
    translator = Translator(Transformer(layout, model.weight), model.codec, config)
    return translator, Batcher(
        batching, int(device.memory_within(config.train.memory_budget) / MARGIN) - used
    )
