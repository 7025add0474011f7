"""The optimization keys of `params`, validated without TensorFlow."""

import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, Literal, Self

from pydantic import ValidationInfo, ValidatorFunctionWrapHandler, field_validator

from nmt.optim import spellings
from nmt.optim.loss_scales import LOSS_SCALES, Constant, LossScale
from nmt.optim.options import (
    Count,
    Fraction,
    Natural,
    NonNegative,
    Options,
    ParameterError,
    Positive,
    Problem,
    Regex,
    choose,
)
from nmt.optim.rules import RULES, Rule
from nmt.optim.rules.lbfgs import Lbfgs
from nmt.optim.schedules import SCHEDULES, Schedule

# A run config's `params` also holds keys for the loss function and the decoder: the caller's job.
CALLER_KEYS = frozenset(
    "average_loss_in_time beam_width contrastive_learning coverage_penalty decoding_noise "
    "decoding_subword_token decoding_subword_token_is_spacer dropout guided_alignment_type "
    "guided_alignment_weight label_smoothing length_penalty mask_loss_outliers max_margin_eta "
    "maximum_decoding_length maximum_iterations minimum_decoding_length num_hypotheses param_init "
    "replace_unknown_target sampling_temperature sampling_topk scheduled_sampling_k "
    "scheduled_sampling_read_probability scheduled_sampling_type tflite_output_size "
    "length_normalization lexicon_weight rdrop".split()
)
# And some that would change the update, so that they cannot be passed over.
REFUSED_KEYS = {
    "freeze_layers": "needs the model's layers; use freeze_variables",
    "unfreeze_at_step": "needs the training loop; call optimize_loss again at that step",
    "lora": "changes the model; add the adapters to it, and pass them as var_list",
} | dict.fromkeys(
    ["sync_replicas", "sync_replicas_to_aggregate", "use_sync_replicas_optimizer"],
    "needs the training loop of nmt-main; remove it",
)
_SCHEDULE_KEYS = (
    "decay_step_duration start_decay_steps start_decay_at stop_decay_at minimum_learning_rate"
).split()
_NOT_FOR_LBFGS = (
    "clip_gradients clipnorm clipvalue weight_decay groups gradients_accum gradient_reduction "
    "use_avg_model_params"
).split()
# Keras's optimizers that have no rule here. Asking Keras would load TensorFlow, so a test does.
_KERAS_OPTIMIZERS = ("Lamb", "Lion")
_HALVES_IN_1000_UPDATES = 1 - 0.5 ** (1 / 1000)

Summary = Literal["loss", "learning_rate", "global_gradient_norm", "gradient_norm", "gradients"]


def optimizer_name(name: str) -> str:
    return choose(name, list(dict.fromkeys([*RULES, *_KERAS_OPTIMIZERS])))


class Regularization(Options):
    type: Literal["l1", "l2", "l1_l2"]
    scale: tuple[NonNegative, ...]

    def conflicts(self) -> Iterator[Problem]:
        if len(self.scale) != len(self.type.split("_")):
            yield Problem(("scale",), "takes one number for l1 or l2, and [l1, l2] for l1_l2")


class Group(Options):
    variables: tuple[Regex, ...]
    learning_rate_scale: NonNegative = 1
    weight_decay: NonNegative | None = None


class HorovodOptions(Options):
    """Without a key, workers and micro-batches combine as `gradient_reduction` says."""

    compression: Literal["none", "fp16"] = "none"
    average_gradients: bool | None = None
    op: Literal["Average", "Sum", "Adasum"] | None = None
    backward_passes_per_step: Count = 1
    average_aggregated_gradients: bool | None = None

    def factor(self, workers: int, micro_batches: int, sums: bool) -> float:
        """Turns the mean over all micro-batches, or with `sums` their sum, into what is asked."""
        over_workers = self.average_gradients if self.op is None else self.op != "Sum"
        factor, over_micro_batches = 1.0, self.average_aggregated_gradients
        for count, averages in ((workers, over_workers), (micro_batches, over_micro_batches)):
            if averages == sums:  # the key asks for the opposite of what was done
                factor *= 1 / count if sums else count
        return factor

    def conflicts(self) -> Iterator[Problem]:
        if self.op and self.average_gradients not in (None, self.op != "Sum"):
            yield Problem(("average_gradients",), f"contradicts op: {self.op}; keep one")


class Settings(Options):
    aliases = {"min_learning_rate": "minimum_learning_rate", "global_clipnorm": "clip_gradients"}

    optimizer: Any = None  # a name; the library takes an instance too
    optimizer_params: dict[str, Any] = {}
    learning_rate: NonNegative | None = None  # the library takes a function of the step too
    decay_type: str | None = None
    decay_params: dict[str, Any] = {}
    decay_step_duration: Count = 1
    start_decay_steps: Natural = 0
    start_decay_at: Natural | None = None
    stop_decay_at: Natural | None = None
    minimum_learning_rate: NonNegative = 0
    maximum_learning_rate: Positive = 1e6
    clip_gradients: Positive | None = None
    clipnorm: Positive | None = None
    clipvalue: Positive | None = None
    weight_decay: NonNegative | None = None
    exclude_from_weight_decay: tuple[Regex, ...] | None = None  # None exempts biases
    scale_weight_decay: bool = False
    regularization: Regularization | None = None
    freeze_variables: tuple[Regex, ...] = ()
    groups: tuple[Group, ...] = ()
    loss_scale: float | str | None = None
    loss_scale_params: dict[str, Any] = {}
    gradients_accum: Count = 1
    gradient_reduction: Literal["mean", "v1_sum"] = "mean"
    horovod: HorovodOptions | None = None
    use_avg_model_params: bool = False
    average_decay: Fraction = 0.999
    summaries: tuple[Summary, ...] = ("loss", "learning_rate", "global_gradient_norm")

    @classmethod
    def from_params(cls, params: "Mapping[str, Any] | Self") -> Self:
        """Takes a run's whole `params` section, and passes over the keys that are the caller's."""
        if not isinstance(params, Mapping):
            return cls.parse(params)
        for key, reason in REFUSED_KEYS.items():
            if params.get(key):
                raise ParameterError.at(key, reason)
        others = CALLER_KEYS | set(REFUSED_KEYS)
        return cls.parse({key: params[key] for key in params if key not in others})

    @classmethod
    def translate(cls, data: dict[str, Any]) -> Iterator[Problem]:
        return spellings.translate(data)

    @property
    def rule(self) -> Rule | None:
        """None for a Keras optimizer or an instance."""
        if isinstance(self.optimizer, str) and self.optimizer in RULES:
            return RULES[self.optimizer].parse(self.optimizer_params, "optimizer_params")
        return None

    @property
    def micro_batches(self) -> int:
        """In an update, on one worker."""
        passes = self.horovod.backward_passes_per_step if self.horovod else 1
        return max(self.gradients_accum, passes)

    @property
    def has_rate(self) -> bool:
        return self.learning_rate is not None or bool(self.decay_type)

    @property
    def decay_start(self) -> int:
        return self.start_decay_at or self.start_decay_steps

    @property
    def follows_max_step(self) -> bool:
        """Whether the schedule needs the run's length."""
        if not self.decay_type or "max_step" in self.decay_params:
            return False
        field = SCHEDULES[self.decay_type].model_fields.get("max_step")
        return field is not None and field.is_required()

    def schedule(self, max_step: int | None) -> Schedule | None:
        if self.decay_type is None:
            return None
        if callable(self.learning_rate):
            raise ParameterError.at("decay_type", "contradicts the schedule in learning_rate")
        cls, keys = SCHEDULES[self.decay_type], dict(self.decay_params)
        missing = set(cls.model_fields) - {cls.aliases.get(key, key) for key in keys}
        if "learning_rate" in missing:
            if self.learning_rate is None:
                raise ParameterError.at("learning_rate", f"is required by {self.decay_type}")
            keys["learning_rate"] = self.learning_rate
        if self.follows_max_step:
            if max_step is None:
                raise ParameterError.at("decay_type", f"{self.decay_type} needs max_step")
            steps = max_step - self.decay_start
            keys["max_step"] = max(steps, 1) / self.decay_step_duration
        return cls.parse(keys, "decay_params")

    def scale_policy(self) -> LossScale:
        if isinstance(self.loss_scale, float):
            if self.loss_scale_params:
                raise ParameterError.at("loss_scale_params", "a constant loss_scale takes none")
            return Constant(scale=self.loss_scale)
        name = self.loss_scale or ("backoff" if self.loss_scale_params else "dynamic")
        return LOSS_SCALES[name].parse(self.loss_scale_params, "loss_scale_params")

    @field_validator("optimizer")
    @classmethod
    def _known_optimizer(cls, value: Any) -> Any:
        is_instance = hasattr(value, "apply_gradients") and not isinstance(value, type)
        return value if value is None or is_instance else optimizer_name(str(value))

    @field_validator("optimizer_params")
    @classmethod
    def _known_optimizer_keys(cls, keys: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        name = info.data.get("optimizer")
        if isinstance(name, str) and name in RULES:
            return RULES[name].model_validate(keys).model_dump(exclude_unset=True)
        if keys and not isinstance(name, str | None):
            raise ValueError("an optimizer instance is already built; pass these to its class")
        return keys

    @field_validator("learning_rate", mode="wrap")
    @classmethod
    def _number_or_schedule(cls, value: Any, as_number: ValidatorFunctionWrapHandler) -> Any:
        # A run's `params`, a subclass, is stored as JSON, which cannot hold a function.
        is_schedule = cls is Settings and callable(value) and not isinstance(value, type)
        return value if is_schedule else as_number(value)

    @field_validator("decay_type")
    @classmethod
    def _known_schedule(cls, name: str | None) -> str | None:
        return choose(name, SCHEDULES) if name else None

    @field_validator("loss_scale")
    @classmethod
    def _known_loss_scale(cls, value: float | str | None) -> float | str | None:
        if isinstance(value, str) and not re.fullmatch(r"[\d_]+\.?\d*(e[+-]?\d+)?", value):
            return choose(value, LOSS_SCALES)
        if value is not None and float(value) <= 0:
            raise ValueError(f"must be above 0, or one of {', '.join(LOSS_SCALES)}")
        return None if value is None else float(value)

    def conflicts(self) -> Iterator[Problem]:
        for build in (lambda: self.schedule(max_step=1), self.scale_policy):
            try:
                build()
            except ParameterError as error:
                yield from error.problems
        rule = self.rule
        if rule and rule.needs_weight_decay and self.weight_decay is None:
            yield Problem(("weight_decay",), f"is required by {self.optimizer}")
        if isinstance(rule, Lbfgs):
            for key in filter(self._is_set, _NOT_FOR_LBFGS):
                yield Problem((key,), "would break L-BFGS's line search; remove it")
        elif isinstance(self.optimizer, str) and not self.has_rate:
            yield Problem(("learning_rate",), f"is required by {self.optimizer}")
        passes = self.horovod.backward_passes_per_step if self.horovod else 1
        if passes > 1 and self.gradients_accum not in (1, passes):
            yield Problem(("gradients_accum",), "contradicts backward_passes_per_step; keep one")
        if self.clip_gradients and self.clipnorm:
            yield Problem(("clipnorm",), "contradicts clipping by the global norm; keep one")
        if self.minimum_learning_rate > self.maximum_learning_rate:
            yield Problem(("minimum_learning_rate",), "exceeds maximum_learning_rate")
        if self.start_decay_at is not None and self.start_decay_steps:
            yield Problem(("start_decay_at",), "contradicts start_decay_steps; keep one")
        start = self.decay_start
        if self.stop_decay_at is not None and self.stop_decay_at <= start:
            yield Problem(("stop_decay_at",), f"must be after the decay starts, at {start}")
        if self._largest_unscaled_decay() >= 1:
            yield Problem(("weight_decay",), "must be under 1 unless scale_weight_decay is true")

    def warn_of_surprises(self, mixed_precision: bool = False) -> None:
        """Warns of valid settings that do nothing, or not what they seem to."""
        idle: list[tuple[str, str]] = []
        if isinstance(self.rule, Lbfgs):
            idle += [(key, "L-BFGS finds its own step") for key in ("learning_rate", "decay_type")]
        if self.decay_type is None:
            idle.append(("decay_params", "there is no decay_type"))
            if not callable(self.learning_rate):
                idle += [(key, "there is no decay_type") for key in _SCHEDULE_KEYS]
        if not mixed_precision:
            idle += [(key, "only float16 is scaled") for key in ("loss_scale", "loss_scale_params")]
        if not self.use_avg_model_params:
            idle.append(("average_decay", "use_avg_model_params is off"))
        if self.weight_decay is None:
            idle.append(("exclude_from_weight_decay", "there is no weight_decay"))
            if not any(group.weight_decay for group in self.groups):
                idle.append(("scale_weight_decay", "there is no weight_decay"))
        for key, reason in idle:
            if self._is_set(key):
                warnings.warn(f"{key} has no effect: {reason}", stacklevel=1)
        decay = self._largest_unscaled_decay()
        if decay > _HALVES_IN_1000_UPDATES:
            warnings.warn(
                f"weight_decay {decay:g} is not multiplied by the rate, and halves the weights in "
                "under 1,000 updates; for PyTorch's convention set scale_weight_decay: true",
                stacklevel=1,
            )

    def _is_set(self, key: str) -> bool:
        return bool(getattr(self, key) != type(self).model_fields[key].default)

    def _largest_unscaled_decay(self) -> float:
        decays = [self.weight_decay, *(group.weight_decay for group in self.groups)]
        return 0 if self.scale_weight_decay else max(decay or 0 for decay in decays)
