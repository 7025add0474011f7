"""Gives every worker the plan that rank 0 made. Only the corpus must be on each machine.

Subwords are then learned once and a checkpoint is read once, and no two workers can resolve a
default differently.
"""

from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

from nmt.cache import digest
from nmt.config.schema import RunConfig
from nmt.corpus.corpora import training_texts
from nmt.corpus.pairs import ParallelText
from nmt.corpus.validation_sets import read_eval_sets
from nmt.distributed.team import Team
from nmt.errors import UserError
from nmt.planning.compatibility import changed_keys
from nmt.planning.plan import Plan
from nmt.planning.stream import open_stream
from nmt.tokens.storage import restore_codec, store_codec

_LOCAL_FIELDS = ("codec", "texts", "stream", "eval_sets", "resumed", "initial")
_CORPUS_KEYS = (
    "train_features_file train_labels_file train_file example_weights "
    "eval_features_file eval_labels_file eval_file eval_sets glossary corpora"
).split()
# The endings of the keys that may differ between machines. Corpora are compared by content.
_LOCAL_KEYS = tuple(
    "_file .file _vocabulary _path .model cache_dir example_weights glossary alignments "
    "back_translate distill memory_budget init_from".split()
)


def shared_plan(team: Team, config: RunConfig, make: Callable[[], Plan]) -> Plan:
    """`make` runs on rank 0 alone."""
    if team.size == 1:
        return team.together(make)
    configs = team.gather(config.to_dict())
    team.together(lambda: refuse_other_config(configs[0], config))
    made = team.together(lambda: make() if team.leads else None)
    with team.slow():
        sent: Any = team.broadcast(made and _describe(made))
    return team.together(lambda: made or _follow(config, *sent))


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


def _describe(plan: Plan) -> Any:
    settled = {f.name: getattr(plan, f.name) for f in fields(plan) if f.name not in _LOCAL_FIELDS}
    return settled, store_codec(plan.codec), _contents(plan.texts, plan.eval_sets)


def _follow(own: RunConfig, settled: dict[str, Any], stored: Any, contents: dict[str, str]) -> Plan:
    """Takes rank 0's config, but for where this machine keeps its files, and its memory."""
    places = {key: value for key, value in own.data if key in _CORPUS_KEYS and value}
    config: RunConfig = settled["config"].updated("data", cache_dir=own.data.cache_dir, **places)
    config = config.updated("train", memory_budget=own.train.memory_budget)
    description, files = stored
    codec = restore_codec(description, files.__getitem__)
    texts = training_texts(config.data)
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
