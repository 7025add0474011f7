"""The run config, and its sections other than `model` and `data`."""

import difflib
import re
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator

from nmt.config.corpora import FilePath
from nmt.config.data import DataConfig
from nmt.config.model import ModelConfig
from nmt.config.stages import StageConfig
from nmt.optim.options import (
    Count,
    Fraction,
    Natural,
    NonNegative,
    Options,
    Positive,
    Problem,
    Regex,
    choose,
    suggest,
)
from nmt.optim.rules.adafactor import Adafactor
from nmt.optim.schedules import SCHEDULES
from nmt.optim.settings import Settings
from nmt.optim.traits import traits

DEFAULT_LENGTH_LIMIT = 256
MEAN_SET = "mean"  # as `eval.best_set`, of all validation sets
DEFAULT_SIZES = {"examples": 64, "tokens": 1024}


def _none_if_auto(value: Any) -> Any:
    return None if str(value).lower() in ("auto", "0") else value


def _none_if_zero(value: Any) -> Any:
    return None if value in (0, "0") else value


def _bytes(value: Any) -> Any:
    if isinstance(value, int) and value >= 2**20:
        return value
    match = re.fullmatch(r"(\d{1,9}(?:\.\d*)?) *([KMGT])(i?)B?", str(value), re.IGNORECASE)
    if not match:
        raise ValueError(f"expected a size with its unit, such as 3GB, 3GiB or 3000MB; got {value}")
    number, prefix, is_binary = match.groups()
    power = "KMGT".index(prefix.upper()) + 1
    return int(float(number) * (1024 if is_binary else 1000) ** power)


SizeOrAuto = Annotated[Count | None, BeforeValidator(_none_if_auto)]
CountOrOff = Annotated[Count | None, BeforeValidator(_none_if_zero)]
Length = Annotated[Annotated[int, Field(gt=0, le=16_384)] | None, BeforeValidator(_none_if_zero)]
Bytes = Annotated[Count, BeforeValidator(_bytes)]
BatchType = Literal["examples", "tokens"]
_BleuTokenizer = Literal[
    "auto", "13a", "intl", "zh", "char", "none", "ja-mecab", "ko-mecab", "flores101", "flores200"
]
_Alignments = Literal["hard", "soft"]
Scorer = Literal["bleu", "chrf", "chrf++", "ter", "wer", "prf", "rouge", "placeholders", "terms"]
Metric = Literal[
    Literal["loss", "perplexity", "bleu", "chrf", "chrf++", "ter", "wer"],
    Literal["precision", "recall", "fmeasure", "rouge-1", "rouge-2", "rouge-l"],
    Literal["placeholders", "terms"],
]


def _as_metric(name: str) -> str:
    """Checks a name that resembles ours. Any other may be a scorer given to `nmt.train`."""
    known = get_args(Metric)
    is_like_ours = difflib.get_close_matches(name.lower(), [*known, *get_args(Scorer)], 1, 0.75)
    return choose(name, known) if is_like_ours else name


_MetricName = Annotated[
    str, Field(pattern=r"^\w[\w+-]*$", examples=list(get_args(Metric))), AfterValidator(_as_metric)
]
# Any other scorer gives one metric, of its own name.
METRICS_BY_SCORER = {
    "prf": ("precision", "recall", "fmeasure"),
    "rouge": ("rouge-1", "rouge-2", "rouge-l"),
}
_SCORER_SPELLINGS = {"sacrebleu": "bleu", "bleu-detok": "bleu", "prfmeasure": "prf"}

EXPORT_FORMATS = tuple(
    "ctranslate2 ctranslate2_int8 ctranslate2_int16 ctranslate2_float16 ctranslate2_int8_float16 "
    "huggingface saved_model checkpoint".split()
)


class Lora(Options):
    rank: Annotated[int, Field(gt=0, le=4096)] = 16
    alpha: Positive | None = None  # None is the rank
    variables: tuple[Regex, ...] = ()  # empty means every layer's kernels


class ParamsConfig(Settings):
    """`nmt.optim`'s keys, and those of the loss and the decoder."""

    DECODING_KEYS: ClassVar = (
        "beam_width num_hypotheses length_penalty sampling_topk sampling_temperature "
        "minimum_decoding_length maximum_decoding_length length_normalization "
        "replace_unknown_target lexicon_weight"
    ).split()

    freeze_layers: tuple[str, ...] = ()
    unfreeze_at_step: Count | None = None
    lora: Lora | None = None
    sync_replicas: CountOrOff = None
    sync_replicas_to_aggregate: CountOrOff = None
    use_sync_replicas_optimizer: bool = False
    dropout: Fraction | None = None
    label_smoothing: Fraction = 0
    rdrop: NonNegative = 0
    guided_alignment_type: Literal["ce", "mse"] | None = None
    guided_alignment_weight: NonNegative = 1
    average_loss_in_time: bool | None = None
    beam_width: Annotated[int, Field(gt=0, le=1000)] = 1
    num_hypotheses: Natural | None = None
    length_penalty: NonNegative = 0
    length_normalization: bool = False
    lexicon_weight: NonNegative = 0
    sampling_topk: Natural = 1
    sampling_temperature: Positive = 1
    minimum_decoding_length: Natural = 0
    maximum_decoding_length: Count = 250
    replace_unknown_target: bool = False

    @property
    def uses_lexicon(self) -> bool:
        return self.lexicon_weight > 0 and self.beam_width > 1 and self.sampling_topk == 1

    @property
    def awaits_rate(self) -> bool:
        """True if Adafactor is named and no more. A tuning run gives it a rate and a schedule."""
        return isinstance(self.rule, Adafactor) and not (self.has_rate or self.optimizer_params)

    def candidate_count(self, n_best: int) -> int:
        """How many hypotheses a search must return, for `n_best` to be chosen from them."""
        ranked = (self.num_hypotheses or self.beam_width) if self.uses_lexicon else 0
        return max(n_best, ranked)

    def for_width(self, width: int) -> Self:
        """Gives Noam's schedule the model's width, unless it has one."""
        schedule = SCHEDULES.get(self.decay_type or "")
        if schedule is None or "model_dim" not in schedule.model_fields:
            return self
        if "model_dim" in (schedule.aliases.get(key, key) for key in self.decay_params):
            return self
        return self.model_copy(update={"decay_params": self.decay_params | {"model_dim": width}})

    def conflicts(self) -> Iterator[Problem]:
        settled = self.model_copy(update={"learning_rate": 1}) if self.awaits_rate else self
        yield from Settings.conflicts(settled.for_width(1))
        if self.minimum_decoding_length > self.maximum_decoding_length:
            yield Problem(("minimum_decoding_length",), "exceeds maximum_decoding_length")
        if self.sync_replicas_to_aggregate:
            key = ("sync_replicas_to_aggregate",)
            if self.use_sync_replicas_optimizer:
                yield Problem(key, "contradicts use_sync_replicas_optimizer; keep one")
            elif self.sync_replicas_to_aggregate > (self.sync_replicas or 2**62):
                yield Problem(key, "exceeds sync_replicas")
        if self.unfreeze_at_step:
            key = ("unfreeze_at_step",)
            if not self.freeze_variables and not self.freeze_layers:
                yield Problem(key, "nothing is frozen; set freeze_variables, or remove it")
            elif self.lora:
                yield Problem(key, "contradicts lora, which trains only its adapters; keep one")
            elif self.optimizer and not traits(self).keeps_state_by_weight:
                yield Problem(key, f"{self.optimizer} cannot take on variables; choose another")


class TrainConfig(Options):
    seed: Natural = 1
    init_from: FilePath | None = None
    batch_type: BatchType | None = None
    batch_size: SizeOrAuto = None
    effective_batch_size: CountOrOff = None
    memory_budget: Bytes | None = None
    recompute: bool = False
    precision: Literal["float32", "bfloat16", "float16", "auto"] = "float32"
    frozen_precision: Literal["float32", "bfloat16", "int8"] = "float32"
    output_vocabulary: Literal["auto", "corpus", "full"] = "auto"
    cache_encoder: Literal["auto"] | bool = "auto"
    deterministic: bool = False
    max_step: Count | None = None
    max_epochs: Positive | None = None
    single_pass: bool = False
    stages: tuple[StageConfig, ...] = ()
    maximum_features_length: Length = None
    maximum_labels_length: Length = None
    sample_buffer_size: Annotated[int, Field(ge=-1)] = -1
    moving_average_decay: Fraction | None = None
    max_skipped_updates: Count = 20
    worker_timeout: Annotated[float, Field(ge=2, le=1e6)] = 600
    save_checkpoints_steps: Natural = 5000
    save_checkpoints_secs: Positive | None = None
    keep_checkpoint_max: Natural = 8
    average_last_checkpoints: Natural = 0
    save_summary_steps: Count = 100
    trackers: tuple[Literal["mlflow", "wandb"], ...] = ()

    @property
    def passes(self) -> float | None:
        """How many passes over the corpus end the run, or None."""
        return 1 if self.single_pass else self.max_epochs

    @property
    def length_limits(self) -> tuple[int, int]:
        source, target = self.maximum_features_length, self.maximum_labels_length
        return source or DEFAULT_LENGTH_LIMIT, target or DEFAULT_LENGTH_LIMIT

    def steps_to_average(self, saved: list[int]) -> list[int]:
        """Picks from the last step and those on the interval, so interruptions do not matter."""
        interval = self.save_checkpoints_steps
        if interval and not self.save_checkpoints_secs:
            saved = [step for step in saved if step % interval == 0 or step == saved[-1]]
        return saved[-self.average_last_checkpoints :] if self.average_last_checkpoints else []

    def conflicts(self) -> Iterator[Problem]:
        if self.single_pass and self.max_epochs not in (None, 1):
            yield Problem(("single_pass",), "contradicts max_epochs; keep one")
        if self.stages and self.passes:
            yield Problem(("stages",), "are counted in steps; remove max_epochs and single_pass")


def _default_metric(scorers: tuple[str, ...]) -> str:
    """chrF before BLEU, which is mostly noise while it is low."""
    return next((name for name in ("chrf", "bleu") if name in scorers), "loss")


class EarlyStopping(Options):
    metric: _MetricName = "chrf"  # but see `EvalConfig`
    min_improvement: NonNegative = 0
    steps: Count


class Batching(Options):
    batch_size: SizeOrAuto = None
    batch_type: BatchType = "examples"

    def sentences_per_batch(self, longest: int) -> int:
        """The most sentences of `longest` tokens that a batch may hold."""
        size = self.batch_size or DEFAULT_SIZES[self.batch_type]
        return size // longest if self.batch_type == "tokens" else size


class EvalConfig(Batching):
    steps: Count | None = None
    eval_delay: NonNegative | None = None
    scorers: tuple[Scorer, ...] = ("bleu", "chrf")
    bleu_tokenize: _BleuTokenizer = "13a"  # a new run chooses one by its target language
    save_eval_predictions: bool = False
    best_metric: _MetricName | None = None
    early_stopping: EarlyStopping | None = None
    best_set: str | None = None
    export_on_best: _MetricName | None = None
    exporters: tuple[Literal["last", "final", "best"], ...] = ()
    export_format: str = "saved_model"
    max_exports_to_keep: Natural = 5

    def conflicts(self) -> Iterator[Problem]:
        if self.is_exporting and self.export_format not in EXPORT_FORMATS:
            yield Problem(("export_format",), f"choose from {', '.join(EXPORT_FORMATS)}")

    @field_validator("scorers", mode="before")
    @classmethod
    def _translate_scorers(cls, names: list[Any]) -> list[Any]:
        return [_SCORER_SPELLINGS.get(str(name).lower(), name) for name in names]

    @field_validator("early_stopping")
    @classmethod
    def _follow_best(cls, rule: EarlyStopping | None, info: ValidationInfo) -> EarlyStopping | None:
        if rule is None or "metric" in rule.model_fields_set:
            return rule
        metric = info.data.get("best_metric") or _default_metric(info.data.get("scorers", ()))
        return rule.model_copy(update={"metric": metric})

    @property
    def is_exporting(self) -> bool:
        return bool(self.export_on_best or self.exporters)

    @property
    def metric(self) -> str:
        """The metric that chooses `best/`."""
        if self.best_metric:
            return self.best_metric
        if self.early_stopping:
            return self.early_stopping.metric
        return _default_metric(self.scorers)

    @property
    def followed_metrics(self) -> list[str]:
        stopping = self.early_stopping.metric if self.early_stopping else "loss"
        return [self.metric, stopping, self.export_on_best or "loss"]

    @property
    def all_scorers(self) -> list[str]:
        """The scorers that are listed, and those that give a followed metric."""
        scorer_of = {m: scorer for scorer, metrics in METRICS_BY_SCORER.items() for m in metrics}
        names = [scorer_of.get(name, name) for name in (*self.scorers, *self.followed_metrics)]
        return [name for name in dict.fromkeys(names) if name in get_args(Scorer)]


class InferConfig(Batching):
    n_best: Count = 1
    with_scores: bool = False
    with_confidence: bool = False
    with_alignments: _Alignments | None = None
    maximum_features_length: Length = None
    split_sentences: Literal["auto"] | bool = "auto"
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: Annotated[int, Field(gt=0, le=1024)] | None = None
    compute_type: str = "default"  # CTranslate2 knows which types the device has


class ScoreConfig(Batching):
    with_token_level: bool = False
    with_alignments: _Alignments | None = None


class RunConfig(Options):
    model_dir: FilePath | None = None
    auto_config: bool = False
    model: ModelConfig = Field(default_factory=ModelConfig)
    data: DataConfig = Field(default_factory=DataConfig)
    params: ParamsConfig = Field(default_factory=ParamsConfig)
    train: TrainConfig = Field(default_factory=TrainConfig)
    eval: EvalConfig = Field(default_factory=EvalConfig)
    infer: InferConfig = Field(default_factory=InferConfig)
    score: ScoreConfig = Field(default_factory=ScoreConfig)

    @property
    def reads_alignments(self) -> bool:
        """Whether guided alignment takes its links from files."""
        return self.data.has_alignments and self.params.guided_alignment_type is not None

    @property
    def source_limit(self) -> int:
        """The tokens of a line that evaluation and inference read."""
        return self.infer.maximum_features_length or self.train.length_limits[0]

    def updated(self, section: str, **keys: Any) -> Self:
        """A copy with other values in one section. They are not validated."""
        return self.model_copy(update={section: getattr(self, section).model_copy(update=keys)})

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    def _stage_conflicts(self) -> Iterator[Problem]:
        stages, corpora = self.train.stages, self.data.all_corpora
        if stages and self.params.unfreeze_at_step:
            yield Problem(("train", "stages"), "contradicts params.unfreeze_at_step; keep one")
        for number, stage in enumerate(stages):
            key = "train", "stages", number
            has_end = stage.steps or (stage.early_stopping and self.eval.early_stopping)
            if not has_end and number + 1 < len(stages):
                yield Problem(key, "would never end; give it steps, or set eval.early_stopping")
            if not corpora:
                continue
            for name in stage.weights.keys() - corpora.keys():
                yield Problem((*key, "weights", name), f"is no corpus; {suggest(name, corpora)}")
            if not any(stage.weights.get(n, c.weight) for n, c in corpora.items()):
                yield Problem((*key, "weights"), "leave no corpus to train on; raise one")

    def conflicts(self) -> Iterator[Problem]:
        params, train = self.params, self.train
        if params.awaits_rate and not train.init_from:
            yield Problem(("params", "learning_rate"), f"is required by {params.optimizer}")
        if params.follows_max_step and not (train.max_step or train.passes or train.stages):
            yield Problem(("params", "decay_type"), "needs train.max_step or train.max_epochs")
        if train.single_pass and self.data.is_weighted:
            yield Problem(("train", "single_pass"), "weighted corpora repeat; use max_step")
        yield from self._stage_conflicts()
        if params.gradient_reduction == "v1_sum" and not train.batch_size:
            yield Problem(("train", "batch_size"), "must be a number: v1_sum depends on it")
        if train.moving_average_decay:
            key = ("train", "moving_average_decay")
            if params.use_avg_model_params:
                yield Problem(key, "contradicts params.use_avg_model_params; keep one")
            if traits(params).picks_weights_to_evaluate:
                yield Problem(key, f"{params.optimizer} picks the weights to evaluate itself")
        if params.sampling_topk == 1:
            kept = params.num_hypotheses or params.beam_width
            if kept > params.beam_width:
                yield Problem(("params", "num_hypotheses"), "exceeds beam_width; raise that")
            elif self.infer.n_best > kept:
                yield Problem(("infer", "n_best"), "exceeds params.beam_width or num_hypotheses")
