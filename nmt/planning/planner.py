"""Makes the plan. It needs no TensorFlow, so faults show at once."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from nmt.cache import Cache
from nmt.checkpoints import stored_settings
from nmt.checkpoints.checkpoint import Checkpoint
from nmt.config.resolver import ResolvedConfig
from nmt.config.schema import RunConfig
from nmt.console import warn
from nmt.corpus.corpora import training_texts
from nmt.corpus.pairs import ParallelText
from nmt.corpus.validation_sets import read_eval_sets
from nmt.errors import UserError
from nmt.interop.sources import open_model
from nmt.model.layout import Layout
from nmt.model.lora import with_adapters
from nmt.planning import checks, compatibility, new_tokens
from nmt.planning.defaults import with_model_and_length, with_optimizer, with_scoring
from nmt.planning.plan import Plan
from nmt.planning.resuming import last_step, starting_progress
from nmt.planning.stages import StageSchedule, check_stages
from nmt.planning.stream import open_stream
from nmt.tokens.codec import Codec
from nmt.tokens.codec_builder import build_codec
from nmt.tokens.directions import has_own_tags, with_directions
from nmt.tokens.lexicons import with_lexicons
from nmt.tokens.pieces import Pieces


def plan_run(
    resolved: ResolvedConfig, resumed: Checkpoint | None, workers: int = 1, is_elastic: bool = False
) -> Plan:
    if resumed:
        if "progress" not in resumed.state:
            compatibility.refuse(resumed, [compatibility.NO_STATE], resuming=True)
        for notice in resumed.notices:
            warn(notice)
        resolved = resolved.over(*stored_settings.for_resuming(resumed, resolved.config))
    config = resolved.config
    backups = checks.backup_workers(config.params, workers, is_elastic)
    checks.before_reading(config, backups)
    source = None if resumed else config.train.init_from
    initial = open_model(source, config) if source else None
    origin = resumed or initial
    if origin:
        resolved = resolved.over(*stored_settings.markup(origin.codec))
    texts = training_texts(resolved.config.data)

    resolved, shape, defaults = with_model_and_length(resolved, resumed, initial, texts, workers)
    config, cache = resolved.config, Cache(config.data.cache_dir)
    checks.objective(config.params, shape)
    eval_sets = read_eval_sets(config, texts)
    checks.evaluation(config, list(eval_sets))
    stored_codec = origin.codec if origin else None
    codec = build_codec(config.data, texts, cache, shape.has_one_vocabulary, stored_codec)
    if origin:
        differences = compatibility.vocabulary_differences(origin, config, codec)
        differences += new_tokens.lacking_tokens(config.data, codec) if resumed else []
        compatibility.refuse(origin, differences, resuming=resumed is not None)
    characters: list[str] = []
    if resumed:
        added = resumed.state["added_tokens"]
    else:
        codec = replace(codec, lexicons={})  # a starting model's are of another corpus
        codec, initial, characters = new_tokens.with_needed_tokens(
            config.data, codec, initial, texts, eval_sets
        )
        added = dict(initial.untrained) if initial else {}
        resolved, scoring = with_scoring(resolved, eval_sets, codec)
        if scoring:
            defaults["eval"] = defaults.get("eval", {}) | scoring
    if not resumed or resumed.codec.directions or config.data.corpora:
        codec = with_directions(codec, config.data.directions, _begins_with_tags(codec, texts))
    before = resumed.progress if resumed else None
    course = StageSchedule.resumed(
        config, before, config.eval.best_set or next(iter(eval_sets), "")
    )
    layout = Layout(course.architecture(shape), codec.source.size, codec.target.size)
    layout, frozen_by_stage = _trained_parts(config, course, layout)
    layout, frozen = new_tokens.with_added_rows(layout, added), frozen_by_stage[course.number]
    checks.tokens(config, shape, codec, texts, list(eval_sets))
    mix = course.mix(course.number) if config.train.stages else None
    stream = open_stream(config, texts, codec, eval_sets, cache, mix)
    if config.params.lexicon_weight and not codec.lexicons:
        codec = with_lexicons(codec, config, texts, chain(*eval_sets.values()))
    start = starting_progress(config, texts, stream, eval_sets, resumed, codec.markup, course)
    last = min(filter(None, (last_step(config, stream, start), course.end)), default=None)

    resolved, optimizer_defaults = with_optimizer(
        resolved, shape, course.first_length(last), resumed
    )
    config = resolved.final()
    check_stages(config, course, last)
    if resumed:
        differences = compatibility.optimizer_differences(resumed, config, layout, frozen)
        compatibility.refuse(resumed, differences, resuming=True)
    checks.warn_of_idle_settings(config, stream, last, workers)
    return Plan(
        config,
        codec,
        layout,
        frozen,
        texts,
        stream,
        eval_sets,
        resumed,
        initial,
        start,
        last,
        defaults,
        workers,
        backups,
        set(course.late_starts(frozen_by_stage)),
        stored_settings.overrides_to_store(resolved),
        resolved.settings,
        added_tokens=added,
        added_characters=characters,
        architecture=shape,
        optimizer_defaults=optimizer_defaults,
        stage_schedule=course,
        frozen_by_stage=frozen_by_stage,
    )


def _begins_with_tags(codec: Codec, texts: Sequence[ParallelText]) -> bool:
    if not (has_own_tags(codec) and isinstance(codec.source, Pieces)):
        return False
    firsts = (next(iter(text), None) for text in texts)
    return all(first and codec.source.starts_with_tag(first.source) for first in firsts)


def _trained_parts(
    config: RunConfig, course: StageSchedule, layout: Layout
) -> tuple[Layout, list[set[str]]]:
    """The layout with its adapters, and the weights that each stage freezes."""
    params = config.params
    frozen = [course.frozen(number, params, layout) for number in range(len(course.stages))]
    if params.lora:
        if not config.train.init_from:
            raise UserError("params.lora: adapts a trained model; set train.init_from")
        return with_adapters(layout, params.lora, frozen[0]), [set(layout.shapes)] * len(frozen)
    for_good = set() if config.train.init_from else set.intersection(*frozen)
    if name := min(filter(layout.is_zeroed_kernel, for_good), default=None):
        raise UserError(
            f"model.zero_init_outputs: {name} is frozen, so its sublayer would never add "
            "anything; set the key to false, or train that kernel"
        )
    return layout, frozen
