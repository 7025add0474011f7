"""A trained model brings its own shape and vocabulary. Keys that say otherwise are named."""

from collections.abc import Iterator
from typing import Any

from nmt.checkpoints.stored_model import StoredModel
from nmt.config.model import ALL_DROPOUTS
from nmt.config.schema import RunConfig
from nmt.console import warn
from nmt.errors import UserError
from nmt.tokens.codec import SIDES
from nmt.tokens.splitters import Splitter
from nmt.tokens.storage import read_file
from nmt.tokens.subwords import Subwords
from nmt.tokens.words import Words, read_vocabulary


def warn_of_contradictions(model: StoredModel, config: RunConfig) -> None:
    if keys := [*_shape(model, config), *_vocabulary(model, config)]:
        warn(
            f"{model.path} is used with its own shape and vocabulary "
            f"({model.codec.target.size:,} target tokens), and not with {', '.join(keys)}"
        )


def _shape(model: StoredModel, config: RunConfig) -> Iterator[str]:
    given, own = config.model, model.architecture
    try:
        asked = dict(given.architecture(None, own, config.data.can_share_vocabulary))
    except ValueError:  # these keys and the model's others do not even go together
        asked = given.model_dump(exclude_none=True, exclude={"type", "num_layers"})
    for key, value in asked.items():
        if key not in ALL_DROPOUTS and value != getattr(own, key):
            yield f"model.{key}: {value}"


def _vocabulary(model: StoredModel, config: RunConfig) -> Iterator[str]:
    codec, data, saved = model.codec, config.data, model.settings["data"]
    sizes = {
        "subwords.vocab_size": (
            data.subwords and data.subwords.vocab_size,
            saved.get("subwords", {}).get("vocab_size"),
        ),
        "vocabulary_size": (data.vocabulary_size, saved.get("vocabulary_size")),
    }
    for key, (size, before) in sizes.items():
        if size and size not in (before, codec.target.size):
            yield f"data.{key}: {size}"
    controls, frames = data.source_sequence_controls, (codec.source_start, codec.source_end)
    if controls and (controls.start, controls.end) != tuple(map(bool, frames)):
        yield "data.source_sequence_controls"
    files = {"subwords.model": data.subwords and data.subwords.model}
    for side in SIDES:
        files |= {key: getattr(data, key) for key in (f"{side}_vocabulary", f"{side}_tokenization")}
    for key, value in files.items():
        if value and not _agrees(model, key, value):
            yield f"data.{key}"


def _agrees(model: StoredModel, key: str, value: Any) -> bool:
    tokenizer = model.codec.source if key.startswith("source") else model.codec.target
    try:
        if key == "subwords.model":
            given = Subwords(read_file(value)).store("")[1][".model"]
            return given in tokenizer.store("")[1].values()
        if not isinstance(tokenizer, Words):
            return False
        if key.endswith("vocabulary"):
            return read_vocabulary(value) == tokenizer.vocabulary
        return Splitter(value, read_file).store("") == tokenizer.splitter.store("")
    except UserError:  # a checkpoint may be far from the files that its own config names
        saved = RunConfig.parse(model.settings).data
        return bool(
            value == getattr(saved.subwords, "model", None) or value == getattr(saved, key, None)
        )
