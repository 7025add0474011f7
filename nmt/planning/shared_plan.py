"""Gives every worker the plan that rank 0 made. Only the corpus must be on each machine.

Subwords are then learned once and a checkpoint is read once, and no two workers can resolve a
default differently.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict, create_model

from nmt.cache import digest
from nmt.config.schema import RunConfig
from nmt.corpus.corpora import training_texts
from nmt.corpus.pairs import ParallelText
from nmt.corpus.validation_sets import read_eval_sets
from nmt.distributed.team import Team
from nmt.errors import UserError
from nmt.interop.sources import located
from nmt.planning.compatibility import changed_keys
from nmt.planning.plan import Plan
from nmt.planning.stream import open_stream
from nmt.tokens.storage import restore_codec, store_codec
from nmt.tokens.tokenizer import Files

_LOCAL_FIELDS = ("codec", "texts", "stream", "eval_sets", "resumed", "initial")
_CORPUS_KEYS = (
    "train_features_file train_labels_file train_file example_weights "
    "eval_features_file eval_labels_file eval_file eval_sets glossary corpora"
).split()
# The endings of the keys that may differ between machines. Corpora are compared by content.
_LOCAL_KEYS = tuple(
    "_file .file _vocabulary _path .model cache_dir example_weights glossary alignments "
    "back_translate distill memory_budget cache_encoder init_from".split()
)


def shared_plan(team: Team, config: RunConfig, make: Callable[[], Plan]) -> Plan:
    """`make` runs on rank 0 alone."""
    if team.size == 1:
        return team.together(make)
    configs = team.gather(config.to_dict())
    team.together(lambda: refuse_other_config(configs[0], config))
    made = team.together(lambda: make() if team.leads else None)
    with team.slow():
        sent, *_ = team.gather(made and plan_as_json(made))
    return team.together(lambda: made or plan_from_json(sent, config))


def refuse_other_config(leaders: dict[str, Any], config: RunConfig) -> None:
    changes = [
        change
        for change in changed_keys(leaders, config.to_dict())
        if not change.split(":")[0].endswith(_LOCAL_KEYS)
    ]
    if changes:
        raise UserError(
            f"its config differs from rank 0's ({'; '.join(changes)}); give all the same"
        )


@cache
def _message_type() -> type[BaseModel]:
    """The plan's shared fields by their own types, its stored codec, and its corpora's digests."""
    kinds = {name: kind for name, kind in get_type_hints(Plan).items() if name not in _LOCAL_FIELDS}
    kinds |= {"codec": tuple[dict[str, Any], Files], "contents": dict[str, str]}
    form = ConfigDict(ser_json_inf_nan="constants", ser_json_bytes="hex", val_json_bytes="hex")
    return create_model("PlanMessage", __config__=form, **kinds)


def plan_as_json(plan: Plan) -> str:
    stored = {"codec": store_codec(plan.codec), "contents": _contents(plan.texts, plan.eval_sets)}
    return _message_type()(**vars(plan) | stored).model_dump_json(exclude_unset=True)


def plan_from_json(sent: str, own: RunConfig) -> Plan:
    """Takes rank 0's config, but for where this machine keeps its files, and its memory."""
    settled = dict(_message_type().model_validate_json(sent))
    (description, files), contents = settled.pop("codec"), settled.pop("contents")
    places = {key: value for key, value in own.data if key in _CORPUS_KEYS and value}
    config: RunConfig = settled["config"].updated("data", cache_dir=own.data.cache_dir, **places)
    train = own.train
    config = config.updated(
        "train", memory_budget=train.memory_budget, cache_encoder=train.cache_encoder
    )
    codec = restore_codec(description, files.__getitem__)
    texts = training_texts(config.data, located)
    eval_sets = read_eval_sets(config, texts)
    found = _contents(texts, eval_sets)
    for name in found | contents:
        if found.get(name) != contents.get(name):
            raise UserError(f"its {name} differs from rank 0's; copy the same files to all")
    stream = open_stream(config, texts, codec, eval_sets, settled["stage_schedule"])
    local: dict[str, Any] = {"config": config, "codec": codec, "texts": texts, "stream": stream}
    return Plan(**settled | local, eval_sets=eval_sets, resumed=None, initial=None)


def _contents(texts: Sequence[ParallelText], eval_sets: dict[str, Any]) -> dict[str, str]:
    contents = {"training data": digest([text.identity for text in texts])}
    return contents | {f"validation set {name}": digest(pairs) for name, pairs in eval_sets.items()}
