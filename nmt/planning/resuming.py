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
from nmt.planning.stages import StageSchedule, earliest
from nmt.tokens.markup.markup import Markup


def starting_progress(
    config: RunConfig,
    texts: Sequence[ParallelText],
    stream: UpdateStream,
    eval_sets: Mapping[str, Sequence[Pair]],
    resumed: Checkpoint | None,
    markup: Markup,
    stages: StageSchedule,
) -> Progress:
    data = _data_digest(config, texts, stream, markup)
    eval_data = {name: digest(pairs) for name, pairs in eval_sets.items()}
    if config.eval.best_set == MEAN_SET and MEAN_SET not in eval_data:
        eval_data[MEAN_SET] = digest(eval_data)
    if resumed is None:
        return Progress(data, eval_data=eval_data)

    progress, before = resumed.progress, resumed.settings["train"]
    size = config.train.batch_type, config.train.effective_batch_size
    if progress.data not in (data, None):
        if stages.borders == progress.borders:  # a new stage may well have other data
            warn(
                "the training data differs from the checkpoint's, so it is read from its beginning"
            )
        progress = replace(progress, cursor=Cursor(), paced_from=(progress.step, 0))
    elif size != (before["batch_type"], before.get("effective_batch_size")):
        progress = replace(progress, paced_from=(progress.step, progress.cursor.position))
    if progress.cursor.row and _has_other_shapes(config, stream, resumed):
        warn(
            "params.gradient_reduction has changed, and with it the rows, "
            f"so up to {WINDOW:,} pairs are read again"
        )
        progress = replace(progress, cursor=Cursor(progress.cursor.position))
    progress = _without_stale_scores(progress, eval_data)
    fits = progress.calibrations if eval_sets else {}  # no evaluation would renew them
    return replace(progress, data=data, borders=stages.borders, calibrations=fits)


def _data_digest(
    config: RunConfig, texts: Sequence[ParallelText], stream: UpdateStream, markup: Markup
) -> str:
    """Covers all that decides which pair a cursor points to. Checkpoints store it."""
    mixture = stream.mixture
    sizes = [len(corpus) for corpus in mixture.corpora]
    parts: list[object] = [[text.fingerprint for text in texts], sizes, mixture.shares]
    if markup:
        parts.append(markup.store())
    if augment := config.data.augment:  # stored digests have no share of names unless it is used
        parts.append(augment.model_dump(exclude=set() if augment.names else {"names"}))
    if shuffling_stage := mixture.seed >> 62:
        parts.append(shuffling_stage)
    return digest(parts)


def _without_stale_scores(progress: Progress, eval_data: dict[str, str]) -> Progress:
    """Drops the evaluations on any validation set whose digest has changed."""
    changed = [name for name, now in eval_data.items() if progress.eval_data.get(name, now) != now]
    for name in changed:
        warn(f"the {name} set has changed, so early stopping and best/ forget its earlier scores")
    kept = tuple(record for record in progress.evaluations if record["eval_set"] not in changed)
    return replace(progress, evaluations=kept, eval_data=progress.eval_data | eval_data)


def _has_other_shapes(config: RunConfig, stream: UpdateStream, resumed: Checkpoint) -> bool:
    summed = resumed.settings["params"].get("gradient_reduction") == "v1_sum"
    if summed == (config.params.gradient_reduction == "v1_sum"):
        return False
    return replace(stream, one_shape=summed).shapes != stream.shapes


def last_step(
    config: RunConfig, stream: UpdateStream, start: Progress, stages: StageSchedule
) -> int | None:
    """Where the run is expected to end. From a number of passes, it is an estimate."""
    by_passes = None
    if stream.end:
        step, position = start.paced_from
        by_passes = step + math.ceil(max(stream.end - position, 0) / stream.pairs_per_update)
    return earliest(config.train.max_step, by_passes, stages.end)
