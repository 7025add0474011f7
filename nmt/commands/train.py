"""`train`, `check` and `average_checkpoints`."""

import gc
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from nmt.allocator import avoid_memory_pool, release_freed_memory, suit_step_size
from nmt.checkpoints import averaging
from nmt.checkpoints.checkpoint import MODEL_FILE, Checkpoint
from nmt.checkpoints.run_folder import RunFolder, open_checkpoint
from nmt.commands.loading import start_device
from nmt.commands.workers import run_workers
from nmt.config.loader import CONFIG_FILE, RESOLVED_HEADER, dump_config
from nmt.config.schema import RunConfig
from nmt.console import log, warn
from nmt.data.audit import audit
from nmt.distributed.team import Regroup, Team
from nmt.errors import UserError
from nmt.files import write_file
from nmt.training import describe
from nmt.training.joining import shared_plan
from nmt.training.plan import Plan, make_plan
from nmt.training.sizing import Sizing, choose_sizing


def train(config: RunConfig, flags: Namespace) -> None:
    folder = _run_folder(config)
    if config.train.memory_budget:
        avoid_memory_pool()

    def work(team: Team) -> None:
        """A new team starts as a resumed run does, from what its rank 0 saves first."""
        save: Callable[[RunFolder], None] | None = None
        reached = 0
        while True:
            try:
                with ExitStack() as lock:
                    team.together(lambda: team.leads and lock.enter_context(folder.locked()))
                    team.together(lambda: team.leads and save and save(folder))  # noqa: B023
                    save = None
                    gc.collect()
                    return _train_all_stages(config, flags, folder, team, reached)
            except Regroup as change:
                if not team.is_elastic:
                    raise
                save, reached = change.save or save, max(reached, change.step)
            team.regroup()

    run_workers(work, config, flags)


def check(config: RunConfig, flags: Namespace) -> None:
    team = Team()
    team.size = team.local_size = flags.num_workers
    plan = _plan(config, flags, _run_folder(config).latest(for_training=True), team)
    findings = audit(plan.texts, plan.eval_sets, plan.codec)
    sizing, overview = _size(plan, flags, team)
    print(overview)
    print(describe.table(describe.details(plan, sizing, flags.variables)))
    print(
        describe.table(("Beware", finding) for finding in findings)
        or f"{'Corpus':<14}no fault found"
    )


def average_checkpoints(config: RunConfig, flags: Namespace) -> None:
    folder = RunFolder(flags.checkpoint_path) if flags.checkpoint_path else _run_folder(config)
    output = Path(flags.output_dir) if flags.output_dir else folder.path / "avg"
    averaging.average_checkpoints(folder, folder.steps(), flags.max_count, output)


def _train_all_stages(
    config: RunConfig, flags: Namespace, folder: RunFolder, team: Team, reached: int
) -> None:
    def make() -> Plan:
        return _plan(config, flags, folder.latest(for_training=True, set_aside=True), team)

    while not (plan := shared_plan(team, config, make)).is_finished:
        if not plan.start.step and team.highest([reached])[0]:
            team.fail("the run's state was lost with rank 0's host; restore its run folder")
        has_next_stage = _train_stage(plan, flags, folder, team)
        gc.collect()  # the model's memory makes room for the next, or for the average
        release_freed_memory()
        if not has_next_stage:
            break
        flags.checkpoint_path, flags.continue_from_checkpoint = None, False
    else:
        step, reason = plan.start.step, plan.reason_to_end(plan.start)
        log.info("The run is finished, at step %s: %s", f"{step:,}", reason)

    def average() -> None:
        if team.leads and (steps := plan.config.train.steps_to_average(folder.steps())):
            averaging.average_checkpoints(folder, steps, len(steps), folder.path / "avg")

    team.together(average)


def _train_stage(plan: Plan, flags: Namespace, folder: RunFolder, team: Team) -> bool:
    sizing, overview = team.together(lambda: _size(plan, flags, team))
    log.info("%s", overview)
    if not plan.config.train.memory_budget:
        suit_step_size(sizing.parts["activations"] + sizing.parts["gradients"])
    from nmt.training import loop

    if team.leads:
        path = folder.path / CONFIG_FILE
        if path.exists() and not path.read_bytes().startswith(RESOLVED_HEADER):
            warn(f"{path} is yours, so it is left alone; each checkpoint has the resolved config")
        else:
            write_file(path, dump_config(plan.config))
    return loop.train(plan, sizing, folder, team)


def _run_folder(config: RunConfig) -> RunFolder:
    if not config.model_dir:
        raise UserError("model_dir: is required; set it in the config, or pass --model_dir")
    return RunFolder(config.model_dir)


def _plan(config: RunConfig, flags: Namespace, latest: Checkpoint | None, team: Team) -> Plan:
    if flags.continue_from_checkpoint and not flags.checkpoint_path:
        raise UserError("--continue_from_checkpoint needs --checkpoint_path")
    if flags.checkpoint_path and latest:  # so that one command both starts and resumes a run
        warn(f"--checkpoint_path only starts a run, and {config.model_dir} holds one already")
    if flags.continue_from_checkpoint:
        latest = latest or open_checkpoint(flags.checkpoint_path, for_training=True)
    elif flags.checkpoint_path:
        config = config.updated("train", init_from=flags.checkpoint_path)
    if Path(config.model_dir or "", MODEL_FILE).exists():
        raise UserError(
            f"model_dir: {config.model_dir} is a checkpoint, not a run folder; choose another, "
            f"and start from this one with `train.init_from: {config.model_dir}`"
        )
    plan = make_plan(config, latest, team.size, team.is_elastic)
    if flags.with_eval and not plan.eval_sets:
        raise UserError("--with_eval needs data.eval_features_file and data.eval_labels_file")
    return plan


def _size(plan: Plan, flags: Namespace, team: Team) -> tuple[Sizing, str]:
    release_freed_memory()  # what preparing the data used
    device = start_device(flags, plan.config.data.cache_dir)
    if device.kind == "CPU":
        device = device._replace(memory=device.memory // team.local_size)
    if plan.config.params.rule is None:  # only Keras knows its optimizers' keys
        from nmt.optim.catalog import make_optimizer

        make_optimizer(plan.config.params, plan.last_step)

    def sized(frozen: set[str]) -> Sizing:
        return choose_sizing(
            plan.config, plan.layout, frozen, plan.stream, device, plan.workers, plan.backups > 0
        )

    if plan.unfreezes_at:  # better to learn now that the larger stage will not fit
        sized(set())
    sizing = sized(plan.frozen)
    return sizing, describe.table(describe.overview(plan, sizing, device))
