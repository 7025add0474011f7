"""The groups of weights that the optimizer of a run's current stage is given."""

from collections.abc import Iterator

from nmt.model.added_rows import PACE
from nmt.optim.settings import Group
from nmt.optim.traits import traits
from nmt.optim.weights import matching
from nmt.planning.plan import Plan


def groups_of(plan: Plan) -> tuple[Group, ...]:
    """The config's groups, and one for the rows of new tokens if they need it."""
    has_stages = len(plan.stage_schedule.stages) > 1
    groups = tuple(_for_this_stage(plan)) if has_stages else plan.config.params.groups
    added = {rows.name for rows in plan.layout.added_rows}
    if not (added and traits(plan.config.params).steps_by_size):
        return groups
    # Steps in proportion to a weight's size undo the scale that makes added rows learn faster.
    patterns = [pattern for group in groups for pattern in group.variables]
    taken = matching("params.groups", patterns, dict.fromkeys(plan.layout.shapes, ()))
    free = sorted(added - taken)
    if not free:
        return groups
    return *groups, Group(variables=tuple(free), learning_rate_scale=PACE)


def _for_this_stage(plan: Plan) -> Iterator[Group]:
    """The config's groups, without the patterns that match only what another stage trains."""
    names = dict.fromkeys(plan.layout.shapes, ())
    trained = set(names) - plan.frozen
    for index, group in enumerate(plan.config.params.groups):
        key = f"params.groups.{index}.variables"
        patterns = [p for p in group.variables if matching(key, [p], names) & trained]
        if patterns:
            yield group.model_copy(update={"variables": tuple(patterns)})
            trained -= matching(key, patterns, names)
