"""What a resumed run takes over from its checkpoint, when the config or the data has changed."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from nmt.batching.updates import WINDOW, Cursor, UpdateStream
from nmt.cache import digest
from nmt.checkpoints.checkpoint import Checkpoint
from nmt.checkpoints.progress import Progress
from nmt.config.schema import MEAN_SET, RunConfig
from nmt.console import warn
from nmt.corpus.pairs import Pair, ParallelText
from nmt.planning.stages import StageSchedule
from nmt.tokens.markup.markup import Markup


def starting_progress(
    config: RunConfig,
    texts: Sequence[ParallelText],
    stream: UpdateStream,
    eval_sets: Mapping[str, Sequence[Pair]],
    resumed: Checkpoint | None,
    markup: Markup | None = None,
    course: StageSchedule | None = None,
) -> Progress:
    mixture = stream.mixture
    read: list[object] = [
        [text.identity for text in texts],
        [len(c) for c in mixture.corpora],
        mixture.shares,
    ]
    read += [markup.store()] if markup else []
    read += [config.data.augment.model_dump()] if config.data.augment else []
    read += [mixture.seed >> 62] if mixture.seed >> 62 else []  # a stage has shuffled anew
    data = digest(read)
    eval_data = {name: digest(pairs) for name, pairs in eval_sets.items()}
    if config.eval.best_set == MEAN_SET and MEAN_SET not in eval_data:
        eval_data[MEAN_SET] = digest(eval_data)
    if resumed is None:
        return Progress(data, eval_data=eval_data)
    progress, before = resumed.progress, resumed.settings["train"]
    size = config.train.batch_type, config.train.effective_batch_size
    progress = replace(progress, data=progress.data or data)
    if progress.data != data:
        if not course or course.borders == progress.borders:
            warn(
                "the training data differs from the checkpoint's, so it is read from its beginning"
            )
        progress = replace(progress, data=data, cursor=Cursor(), paced_from=(progress.step, 0))
    elif size != (before["batch_type"], before.get("effective_batch_size")):
        progress = replace(progress, paced_from=(progress.step, progress.cursor.position))
    if progress.cursor.row and _has_other_shapes(config, stream, resumed):
        warn(
            "params.gradient_reduction has changed, and with it the rows, "
            f"so up to {WINDOW:,} pairs are read again"
        )
        progress = replace(progress, cursor=Cursor(progress.cursor.position))
    progress = replace(progress, borders=course.borders) if course else progress
    changed = [
        name
        for name in eval_data
        if progress.eval_data.get(name, eval_data[name]) != eval_data[name]
    ]
    for name in changed:
        warn(f"the {name} set has changed, so early stopping and best/ forget its earlier scores")
    kept = tuple(record for record in progress.evaluations if record["eval_set"] not in changed)
    return replace(progress, evaluations=kept, eval_data=progress.eval_data | eval_data)


def _has_other_shapes(config: RunConfig, stream: UpdateStream, resumed: Checkpoint) -> bool:
    summed = resumed.settings["params"].get("gradient_reduction") == "v1_sum"
    if summed == (config.params.gradient_reduction == "v1_sum"):
        return False
    return replace(stream, one_shape=summed).shapes != stream.shapes


def last_step(config: RunConfig, stream: UpdateStream, start: Progress) -> int | None:
    """Where the run is expected to end. From a number of passes, it is an estimate."""
    step, position = start.paced_from
    by_passes = stream.end and step + math.ceil(
        max(stream.end - position, 0) / stream.pairs_per_update
    )
    return min(filter(None, (config.train.max_step, by_passes)), default=None)
