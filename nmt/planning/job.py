"""One call of `train` or `check`: its run folder, its plan, and how that fits the device."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from nmt.checkpoints.checkpoint import MODEL_FILE, Checkpoint
from nmt.checkpoints.run_folder import RunFolder, open_checkpoint
from nmt.checkpoints.stored_settings import for_translating
from nmt.config.resolver import ResolvedConfig
from nmt.distributed.team import Team
from nmt.errors import UserError
from nmt.planning import checks
from nmt.planning.plan import Plan
from nmt.planning.planner import plan_run
from nmt.planning.sizing import Sizing, choose_sizing
from nmt.runtime.backend import Device


@dataclass(frozen=True)
class Job:
    request: ResolvedConfig  # what the user gave
    continues_from: str | None = None  # a checkpoint to resume, while the folder has none
    needs_validation: bool = False
    scorers: Collection[str] = ()  # the caller's

    @property
    def folder(self) -> RunFolder:
        path = self.request.config.model_dir
        if not path:
            raise UserError("model_dir: is required; set it in the config, or pass --model_dir")
        folder = RunFolder(path)
        if (folder.path / MODEL_FILE).exists():
            raise UserError(
                f"model_dir: {path} is a checkpoint, not a run folder; choose another, "
                f"and start from this one with `train.init_from: {path}`"
            )
        return folder

    def plan(self, latest: Checkpoint | None, team: Team) -> Plan:
        if self.continues_from and not latest:
            latest = open_checkpoint(self.continues_from, for_training=True)
        plan = plan_run(self.request, latest, team.size, team.is_elastic)
        if self.needs_validation and not plan.eval_sets:
            raise UserError("--with_eval needs data.eval_features_file and data.eval_labels_file")
        checks.scorers(plan, self.request.config.eval.scorers, self.scorers)
        return plan


def stored_under(request: ResolvedConfig) -> ResolvedConfig:
    """`request` over the decoding and validation settings of the run in `model_dir`, if any."""
    latest = Job(request).folder.latest() if request.config.model_dir else None
    return request.over(*for_translating(latest.settings, request.config)) if latest else request


def fit(plan: Plan, device: Device) -> Sizing:
    """Sizes the micro-batch for `device`. TensorFlow must have started."""
    if plan.config.params.rule is None:  # only Keras knows its optimizers' keys
        from nmt.optim.catalog import make_optimizer

        make_optimizer(plan.stage_params, plan.schedule_end)

    decoded = longest_decoded(plan) if device.backend.compiles_search else 0
    stages, later = plan.stage_schedule, {}
    for number in range(stages.number + 1, len(stages.stages)):
        try:  # better to learn now that it will not fit
            later[number] = choose_sizing(plan, number, device, decoded).total
        except UserError as error:
            raise UserError(f"in stage {number + 1}, {error}") from None
    return replace(choose_sizing(plan, stages.number, device, decoded), later_stages=later)


def longest_decoded(plan: Plan) -> int:
    """The tokens of the longest source that validation translates, if it does."""
    sources = [pair.source for pairs in plan.eval_sets.values() for pair in pairs]
    if not sources or not plan.config.eval.all_scorers:
        return 0
    longest = max(plan.codec.source.encode(sources), key=len)
    prefix = max((len(known.source_prefix) for known in plan.codec.directions), default=0)
    framed = plan.codec.frame_source(longest[: plan.config.source_limit])
    return len(framed) + max(prefix - len(plan.codec.source_prefix), 0)
