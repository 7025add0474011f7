"""`train.precision: auto`, which is settled once, when the run first meets its device."""

from dataclasses import replace

from nmt.console import warn
from nmt.distributed.team import Team
from nmt.model.family import best_precision, family_name
from nmt.planning.plan import Plan
from nmt.runtime.backend import Device

_ORDER = ["bfloat16", "float16", "float32"]  # a device that is fast in one can run the later ones


def with_precision(plan: Plan, device: Device, team: Team) -> Plan:
    """Settles `auto`. Workers with different cards take a precision that all of them run."""
    best, asked = best_precision(device, plan.layout.config), plan.config.train.precision
    if asked == "auto":
        chosen = _ORDER[team.highest([_ORDER.index(best)])[0]]
        config = plan.config.updated("train", precision=chosen)
        return replace(plan, config=config, auto_precision=chosen)
    if asked == "float16" and family_name(plan.layout.config) == "t5":
        warn("train.precision: most T5 models overflow in float16; use auto, which avoids it")
    elif plan.auto_precision and _ORDER.index(asked) < _ORDER.index(best):
        warn(f"the run keeps {asked}, which is slow here; for speed, set train.precision: {best}")
    return plan
