"""The defaults of a run that starts from a trained model. They follow the size of its corpus."""

from nmt.config.schema import RunConfig
from nmt.optim.traits import traits
from nmt.planning.recipes.corpus_size import CorpusSize, Defaults, held_out_pairs, search, within

_UPDATES, _PATIENCE = 2000, 4


def defaults(config: RunConfig, size: CorpusSize) -> Defaults:
    """The search, the validation, and the length. A key of the user's replaces only its own."""
    data, train = config.data, config.train
    chosen: Defaults = {"data": {}, "params": search(config.params), "train": {}, "eval": {}}
    if held_out := held_out_pairs(config, size):
        chosen["data"]["hold_out"] = held_out
    if traits(config.params).searches_line:  # each step of L-BFGS is a whole pass
        return chosen
    updates_per_pass = size.updates_per_pass(train)
    chosen["eval"]["steps"] = within(updates_per_pass / 2, 20, 5000) // 10 * 10
    if data.eval_texts or data.hold_out or held_out:
        chosen["eval"]["early_stopping"] = {"steps": _PATIENCE}
    if not train.stages:
        passes = within(_UPDATES / updates_per_pass, 2, 10) * size.pass_pairs / size.pairs
        chosen["train"]["max_epochs"] = float(f"{passes:.3g}")
    return chosen
