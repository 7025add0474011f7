"""The defaults of a run that starts from a trained model. They follow the size of its corpus."""

from nmt.config.schema import RunConfig
from nmt.optim.traits import traits
from nmt.planning.recipes.corpus_size import SEARCH, CorpusSize, Defaults, held_out_pairs, within

_UPDATES, _PATIENCE = 2000, 4
_SEARCH_KEYS = {*SEARCH, "sampling_topk", "sampling_temperature"}  # one turns off all of SEARCH


def defaults(config: RunConfig, size: CorpusSize) -> Defaults:
    """The search, the evaluation interval and, unless the config has an end, the length."""
    data, train, evaluation = config.data, config.train, config.eval
    chosen: Defaults = {"data": {}, "train": {}, "eval": {}}
    if config.params.model_fields_set.isdisjoint(_SEARCH_KEYS):
        chosen["params"] = dict(SEARCH)
    if traits(config.params).searches_line:  # each step of L-BFGS is a whole pass
        return chosen
    updates_per_pass = size.updates_per_pass(train)
    chosen["eval"]["steps"] = within(updates_per_pass / 2, 20, 5000) // 10 * 10
    if not (train.max_step or train.passes or train.stages or evaluation.early_stopping):
        passes = within(_UPDATES / updates_per_pass, 2, 10) * size.pass_pairs / size.pairs
        chosen["train"]["max_epochs"] = float(f"{passes:.3g}")
        if held_out := held_out_pairs(data, size):
            chosen["data"]["hold_out"] = held_out
        if data.eval_texts or data.hold_out or held_out:
            chosen["eval"]["early_stopping"] = {"metric": evaluation.metric, "steps": _PATIENCE}
    return chosen
