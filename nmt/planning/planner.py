"""Makes the plan. It needs no TensorFlow, so faults in the config and the data show at once."""

from itertools import chain

from nmt.checkpoints import stored_settings
from nmt.checkpoints.checkpoint import Checkpoint
from nmt.config.resolver import ResolvedConfig
from nmt.console import warn
from nmt.corpus.corpora import training_texts
from nmt.corpus.validation_sets import read_eval_sets
from nmt.interop.sources import located, open_model
from nmt.planning import checks, compatibility
from nmt.planning.defaults import DefaultedConfig
from nmt.planning.plan import Plan
from nmt.planning.resuming import last_step, starting_progress
from nmt.planning.shortlisting import plan_shortlist
from nmt.planning.stages import StageSchedule, check_stages
from nmt.planning.stream import open_stream
from nmt.planning.trained_weights import plan_weights
from nmt.planning.vocabulary import new_vocabulary, resumed_vocabulary
from nmt.tokens.lexicons import with_lexicons


def plan_run(
    request: ResolvedConfig, resumed: Checkpoint | None, workers: int = 1, is_elastic: bool = False
) -> Plan:
    """Each step learns facts, and adds the defaults that follow from them to `settings`."""
    asked = request.config

    # Where the run starts from.
    if resumed:
        if "progress" not in resumed.state:
            fault = "it holds weights, but no training state"
            compatibility.refuse(resumed, [fault], resuming=True)
        for notice in resumed.notices:
            warn(notice)
        request = request.over(*stored_settings.for_resuming(resumed, request.config))
    backups = checks.backup_workers(request.config.params, workers, is_elastic)
    checks.before_reading(request.config, backups)
    source = request.config.train.init_from
    initial = open_model(source, request.config) if source and not resumed else None
    settings = DefaultedConfig(request, resumed, initial)

    # The corpora, and the model and the length that suit them.
    if not resumed:
        settings.choose_placeholders()
    texts = training_texts(settings.config.data, located)
    architecture = settings.choose_model_and_length(texts, workers)
    checks.objective(settings.config.params, architecture)
    eval_sets = read_eval_sets(settings.config, texts)
    checks.evaluation(settings.config, list(eval_sets))

    # The tokens and the weights.
    if resumed:
        vocabulary = resumed_vocabulary(settings.config, architecture, texts, resumed)
    else:
        vocabulary = new_vocabulary(settings.config, architecture, texts, eval_sets, initial)
        settings.choose_scorers(eval_sets, vocabulary.codec)
    settings.choose_validation(eval_sets, vocabulary.codec)
    best_set = settings.config.eval.best_set or next(iter(eval_sets), "")
    followed = eval_sets.get(best_set) or [*chain(*eval_sets.values())]
    settings.check_followed_metrics(followed, vocabulary.codec)
    config, codec = settings.config, vocabulary.codec
    stages = StageSchedule.of(config, resumed.progress if resumed else None, best_set)
    layout, frozen_by_stage = plan_weights(config, architecture, vocabulary, stages)
    checks.tokens(config, architecture, codec, texts, list(eval_sets))

    # The updates, and the run's place among them.
    stream = open_stream(config, texts, codec, eval_sets, stages)
    if config.params.lexicon_weight and not codec.lexicons:
        codec = with_lexicons(codec, config, texts, chain(*eval_sets.values()))
    start = starting_progress(config, texts, stream, eval_sets, resumed, codec.markup, stages)
    last = last_step(config, stream, start, stages)
    shortlist = plan_shortlist(config, layout, stream.mixture, resumed)

    # The optimizer comes last, since its schedule follows from the run's length.
    optimizer_defaults = settings.choose_optimizer(architecture, stages.first_length(last))
    config = settings.resolved.final()
    check_stages(config, stages, last)
    if resumed:
        frozen = frozen_by_stage[stages.number]
        differences = compatibility.optimizer_differences(
            resumed, config, layout, frozen, shortlist
        )
        compatibility.refuse(resumed, differences, resuming=True)
    checks.warn_of_idle_guidance(asked.params, config.params)
    checks.warn_of_idle_settings(config, stream, last, workers)
    checks.warn_of_idle_encoder_cache(config, layout, frozen_by_stage)

    auto_precision = None
    if resumed and config.train.precision == "auto":  # a new run's waits for its device
        auto_precision = resumed.state["auto_precision"]
        config = config.updated("train", precision=auto_precision or "auto")
    return Plan(
        config=config,
        settings=settings.resolved.settings,
        defaults=settings.stored,
        optimizer_defaults=optimizer_defaults,
        overrides=stored_settings.overrides_to_store(settings.resolved),
        texts=texts,
        eval_sets=eval_sets,
        stream=stream,
        codec=codec,
        added_tokens=vocabulary.added_tokens,
        added_characters=vocabulary.added_characters,
        architecture=architecture,
        layout=layout,
        shortlist=shortlist,
        frozen_by_stage=frozen_by_stage,
        resumed=resumed,
        initial=vocabulary.initial,
        start=start,
        last_step=last,
        stage_schedule=stages,
        best_set=best_set,
        workers=workers,
        backups=backups,
        auto_precision=auto_precision,
    )
