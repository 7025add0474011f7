"""The defaults of a run that starts from a trained model. They follow its family and its corpus."""

from typing import NamedTuple

from nmt.config.model import Architecture
from nmt.config.schema import RunConfig
from nmt.model.family import family_name
from nmt.optim.traits import traits
from nmt.planning.recipes.corpus_size import CorpusSize, Defaults, held_out_pairs, search, within


class Recipe(NamedTuple):
    rate: float | None = None  # Adam's; None is a fifth of the rate from scratch
    label_smoothing: float = 0
    least_pairs: int = 0  # in an update
    updates: int = 2000
    most_passes: int = 10
    warmup_divisor: int = 8  # of the run's length
    max_warmup: int = 4000


# docs/fine-tuning.md says where these come from.
_RECIPES = {
    "t5": Recipe(5e-4),  # its weights are several times larger than others', and so are its steps
    "marian": Recipe(3e-5, label_smoothing=0.1),
    "m2m100": Recipe(
        2e-4,
        label_smoothing=0.2,
        least_pairs=64,
        updates=5000,
        most_passes=40,
        warmup_divisor=5,
        max_warmup=1000,
    ),
}


def recipe_for(architecture: Architecture) -> Recipe:
    return _RECIPES.get(family_name(architecture), Recipe())


def update_tokens(size: CorpusSize, architecture: Architecture) -> int:
    return max(
        size.update_tokens, round(recipe_for(architecture).least_pairs * size.tokens_per_pair)
    )


def defaults(config: RunConfig, size: CorpusSize, architecture: Architecture) -> Defaults:
    """The loss, the search, the held-out pairs and the length. Each gives way to a user's key."""
    recipe, train = recipe_for(architecture), config.train
    chosen: Defaults = {"data": {}, "params": search(config.params), "train": {}}
    if recipe.label_smoothing:
        chosen["params"]["label_smoothing"] = recipe.label_smoothing
    if held_out := held_out_pairs(config, size):
        chosen["data"]["hold_out"] = held_out
    if not (train.stages or traits(config.params).searches_line):
        passes = within(recipe.updates / size.updates_per_pass(train), 2, recipe.most_passes)
        chosen["train"]["max_epochs"] = float(f"{passes * size.pass_pairs / size.pairs:.3g}")
    return chosen
