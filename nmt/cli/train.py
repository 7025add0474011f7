"""The verbs of a run: `train`, `check`, `clean`, `average_checkpoints` and `report`."""

import json
from argparse import Namespace
from pathlib import Path

from nmt.checkpoints import averaging
from nmt.checkpoints.run_folder import RunFolder
from nmt.checkpoints.safekeeping import empty_folder
from nmt.cli.workers import process_of, run_workers
from nmt.config.resolver import ResolvedConfig
from nmt.console import warn
from nmt.corpus.cleaning import cleaned, write_lists
from nmt.corpus.corpora import as_read, training_texts
from nmt.distributed.team import Team
from nmt.errors import UserError
from nmt.evaluation.curves import draw_curves
from nmt.interop.sources import located
from nmt.planning import checking
from nmt.planning.job import Job
from nmt.training.driver import Driver
from nmt.training.run import CallersHooks


def train(request: ResolvedConfig, flags: Namespace) -> None:
    def work(team: Team) -> None:
        Driver(_job(request, flags), process_of(flags), team, CallersHooks()).train()

    run_workers(work, request.config, flags)


def check(request: ResolvedConfig, flags: Namespace) -> None:
    job = _job(request, flags)
    print(checking.check(job, process_of(flags), flags.num_workers, flags.variables, flags.device))


def average_checkpoints(request: ResolvedConfig, flags: Namespace) -> None:
    folder = RunFolder(flags.checkpoint_path) if flags.checkpoint_path else Job(request).folder
    output = Path(flags.output_dir) if flags.output_dir else folder.path / "avg"
    averaging.average_checkpoints(folder, folder.steps(), flags.max_count, output)


def report(request: ResolvedConfig, flags: Namespace) -> None:
    draw_curves(flags.runs, Path(flags.output), flags.by)


def _job(request: ResolvedConfig, flags: Namespace) -> Job:
    source, continues = flags.checkpoint_path, flags.continue_from_checkpoint
    if continues and not source:
        raise UserError("--continue_from_checkpoint needs --checkpoint_path")
    job = Job(request, source if continues else None, flags.with_eval)
    if source and job.folder.steps():  # so that one command both starts and resumes a run
        warn(f"--checkpoint_path only starts a run, and {job.folder.path} holds one already")
    return job


def clean(request: ResolvedConfig, flags: Namespace) -> None:
    data, output = request.config.data, empty_folder(flags.output_dir)
    if not data.train_texts:
        raise UserError(
            "no corpus to clean; set data.train_file, or train_features_file and train_labels_file"
        )
    texts = as_read(training_texts(data, located))
    counts = write_lists([cleaned(text, data) for text in texts], output)
    keys = "example_weights", "train_files_weights", "train_files_shares", "train_alignments"
    for key in [key for key in keys if getattr(data, key)]:
        warn(f"data.{key} does not fit kept.jsonl; to train with it, set data.clean: true instead")
    print(json.dumps(counts))
