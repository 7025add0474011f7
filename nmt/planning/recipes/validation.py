"""How often a new run validates, and how long one that tunes waits for a better score."""

import math
from collections.abc import Mapping, Sequence

from nmt.config.schema import RunConfig, TrainConfig
from nmt.corpus.pairs import Pair
from nmt.optim.traits import traits
from nmt.planning.recipes.corpus_size import CorpusSize, Defaults, within
from nmt.planning.stages import earliest
from nmt.tokens.codec import Codec

LONGEST_INTERVAL = 5000
_PATIENCE = 4
_SHARE_OF_TIME = 1 / 12  # the evaluations at the run's two ends come on top of it
_MOST_SHARE_OF_RUN = 3 / 8  # between two evaluations, or `best/` could not catch overfitting
# The time to score a target token, and to search for one with each beam, as a multiple of the time
# to train on one. They are constants, since the interval must not depend on the machine.
_SCORING_COST, _SEARCH_COST = 0.5, 1.25


def defaults(
    config: RunConfig, size: CorpusSize, eval_sets: Mapping[str, Sequence[Pair]], codec: Codec
) -> Defaults:
    """Once a pass, or twice when tuning; but more seldom if that would take too much time."""
    if traits(config.params).searches_line:  # each step of L-BFGS is a whole pass
        return {}
    per_pass, is_tuning = size.updates_per_pass(config.train), config.train.init_from
    usual = max(round(per_pass / 2) // 10 * 10, 20) if is_tuning else max(round(per_pass, -2), 100)
    affordable = (
        _cost(config, eval_sets, codec) / _SHARE_OF_TIME / size.tokens_in_update(config.train)
    )
    length = earliest(config.train.max_step, _updates_of_passes(config.train, size)) or math.inf
    interval = min(affordable, _MOST_SHARE_OF_RUN * length)
    steps = within(max(usual, 10 * math.ceil(interval / 10)), 1, LONGEST_INTERVAL)
    chosen: Defaults = {"eval": {"steps": steps}}
    if is_tuning and eval_sets:
        chosen["eval"]["early_stopping"] = {"steps": _PATIENCE}
    return chosen


def _updates_of_passes(train: TrainConfig, size: CorpusSize) -> int:
    tokens = (train.passes or 0) * size.tokens
    return round(tokens / size.tokens_in_update(train))


def _cost(config: RunConfig, eval_sets: Mapping[str, Sequence[Pair]], codec: Codec) -> float:
    """The target tokens that the run could train on in the time of one evaluation."""
    targets = [pair.target for pairs in eval_sets.values() for pair in pairs]
    tokens = sum(map(len, codec.target.encode(targets))) + len(targets)
    beams = config.params.beam_width if config.eval.all_scorers else 0
    return tokens * (_SCORING_COST + beams * _SEARCH_COST)
