"""`train.output_vocabulary`: whether a run has a shortlist, and the pieces that it must hold."""

import json
from functools import partial

import numpy as np

from nmt.batching.mixture import Mixture
from nmt.batching.tokenized_corpus import Corpus
from nmt.cache import Cache
from nmt.checkpoints.checkpoint import Checkpoint
from nmt.config.schema import RunConfig
from nmt.errors import UserError
from nmt.model.layout import Layout
from nmt.model.shortlist import Shortlist
from nmt.optim.traits import traits
from nmt.tokens.codec import SIDES

# Pieces that the corpus lacks, but that the starting model would write. Without them, nothing
# would push down the pieces of a language that the model mistakes the corpus's for.
_RIVALS, _MOST_RIVALS_SHARE = 2000, 1 / 8
_WORTHWHILE_SHARE = 1 / 2  # of the vocabulary; a longer list saves too little


def plan_shortlist(
    config: RunConfig, layout: Layout, mixture: Mixture, resumed: Checkpoint | None
) -> Shortlist | None:
    """A resumed run keeps its list, or its lack of one. Other data may only lengthen it."""
    asked, stored = config.train.output_vocabulary, resumed and resumed.shortlist
    if asked == "corpus" and not config.train.init_from:
        raise UserError(
            "train.output_vocabulary: corpus leaves the other pieces as a trained model has them; "
            "set train.init_from, or remove it"
        )
    if asked == "full" or (asked == "auto" and not _may_choose(config, resumed)):
        return None
    needed = _needed(layout, mixture, Cache(config.data.cache_dir))
    if stored:
        return Shortlist({side: sorted({*ids, *needed[side]}) for side, ids in stored.ids.items()})
    size, listed = layout.target_vocabulary_size, len(needed["target"])
    rivals = min(_RIVALS, int(_MOST_RIVALS_SHARE * size), size - listed)
    if asked == "auto" and listed + rivals > _WORTHWHILE_SHARE * size:
        return None
    return Shortlist({side: sorted(ids) for side, ids in needed.items()}, rivals)


def _may_choose(config: RunConfig, resumed: Checkpoint | None) -> bool:
    """Whether `auto` may mean `corpus`."""
    if resumed:
        return resumed.shortlist is not None
    # Other optimizers could not take on the rows that a change of data brings.
    can_grow = not config.params.optimizer or traits(config.params).keeps_state_by_weight
    return bool(config.train.init_from) and can_grow


def _needed(layout: Layout, mixture: Mixture, cache: Cache) -> dict[str, set[int]]:
    """By side: all that any stage can draw, the new tokens, and 0, which pads the labels."""
    found = [
        json.loads(cache.value("pieces", corpus.identity, partial(_pieces_as_json, corpus)))
        for corpus in mixture.corpora
    ]
    needed = {}
    for index, side in enumerate(SIDES):
        ids = np.unique(np.concatenate([by_side[index] for by_side in found]))
        if mixture.augmenter:
            ids = mixture.augmenter.possible_pieces(ids, index)
        if mixture.sampler:
            ids = mixture.sampler.possible_pieces(ids, index)
        needed[side] = {0, *ids.tolist()}
    for added in layout.added_rows:
        needed[layout.tables[added.table]].update(added.ids)
    # A source's piece is then in the softmax too, as it must be: training its row moves its logit.
    if layout.config.has_one_vocabulary:
        return {"target": needed["source"] | needed["target"]}
    return needed


def _pieces_as_json(corpus: Corpus) -> bytes:
    return json.dumps([ids.tolist() for ids in corpus.pieces()]).encode()
