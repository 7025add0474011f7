"""The library: `nmt.train`, `nmt.check` and `nmt.load`. docs/api.md has examples.

A config is a path, a dict, or a list of them, of which the later win. `overrides` wins over all,
and may have dotted keys. Faults raise the exceptions of `nmt.errors`.
"""

import os
import signal
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from nmt.config.layers import Source
from nmt.config.resolver import Reading, ResolvedConfig, resolve, users_layers
from nmt.corpus.pairs import Pair
from nmt.distributed.team import Team
from nmt.errors import Interrupted, UserError
from nmt.evaluation.scorers import CallersScorer, checked_scorers
from nmt.evaluation.scoring import EvalSet, evaluate_set
from nmt.inference import files
from nmt.inference.opening import OpenedModel, open_any
from nmt.interop.description import is_export
from nmt.planning import checking
from nmt.planning.checking import CheckedPlan
from nmt.planning.job import Job
from nmt.runtime.exceptions import as_our_errors
from nmt.runtime.machine import is_one_of_several
from nmt.runtime.process import LibraryProcess, tensorflow_options
from nmt.training.driver import Driver
from nmt.training.run import CallersHooks, Hook, Run

__all__ = ["CheckedPlan", "Hook", "Model", "Run", "check", "load", "train"]

_Config = Source | Sequence[Source]
_Path = str | os.PathLike[str]


class _CtrlC(Interrupted, KeyboardInterrupt):
    """Ctrl-C during training, which a caller may catch as either."""


def train(
    config: _Config,
    overrides: Mapping[str, Any] | None = None,
    hooks: Iterable[Hook] = (),
    *,
    data_dir: _Path | None = None,
    scorers: Mapping[str, CallersScorer] | None = None,
) -> Run:
    """Trains a new run, or resumes the one in `model_dir`, until it is finished or stopped.

    Each of `scorers` is called with a validation set's sources, translations and references.
    """
    if is_one_of_several():
        raise UserError("this process is one of several ranks; use nmt-main train --horovod")
    callers = CallersHooks(hooks, checked_scorers(scorers))
    try:
        with as_our_errors(), LibraryProcess() as process:
            job = Job(_request(config, overrides, data_dir), scorers=list(callers.scorers))
            run = Driver(job, process, Team(), callers).train()
    except Interrupted as interruption:
        if interruption.signal_number == signal.SIGINT:
            raise _CtrlC(signal.SIGINT) from None
        raise
    if callers.failure:
        raise callers.failure
    return run


def check(
    config: _Config,
    overrides: Mapping[str, Any] | None = None,
    *,
    data_dir: _Path | None = None,
    device: str | None = None,
    scorers: Mapping[str, CallersScorer] | None = None,
) -> CheckedPlan:
    """Does all that `train` would before step 1, but writes nothing in the run folder.

    `device` names a card to plan for, such as `rtx3060`, in place of this machine's device.
    """
    with as_our_errors(), LibraryProcess() as process:
        job = Job(_request(config, overrides, data_dir), scorers=list(checked_scorers(scorers)))
        return checking.check(job, process, card=device)


def load(source: _Path, overrides: Mapping[str, Any] | None = None) -> "Model":
    """Opens a run's best checkpoint (or else its latest), any other model, or an export."""
    if not isinstance(source, str | os.PathLike):  # such as `best` of a run without validation
        raise UserError(f"source: expected a model's path or name, not {source!r}; try run.folder")
    with as_our_errors(), LibraryProcess() as process:
        return Model(open_any(_request([], overrides), os.fspath(source), process).loaded())


class Model:
    """Translates, scores and evaluates with the settings of the run that made it.

    Keywords, such as `beam_width=1` or `target_language="fr"`, hold for one call.
    """

    def __init__(self, opened: OpenedModel) -> None:
        self.opened = opened
        # An export runs as it is, and CTranslate2's must not load TensorFlow.
        self._options = nullcontext if is_export(opened.path) else tensorflow_options
        self.path, self.step, self.config = opened.path, opened.step, opened.config

    def __repr__(self) -> str:
        return f"<Model from {self.path} at step {self.step}>"

    def translate(self, sources: Iterable[str], *, details: bool = False, **keys: Any) -> list[Any]:
        """The best translation of each source. With `details`, a list of its `n_best` results, each
        with `text`, `score`, `confidence` and, if `with_alignments` asks for it, `alignment`."""
        texts = _sentences("sources", sources)
        with self._with(keys, "n_best", "with_alignments") as model:
            if details:
                return model.pipeline().translate(texts)
            if keys.get("n_best", 1) != 1 or keys.get("with_alignments"):
                raise UserError(
                    "n_best and with_alignments need details=True: without it, translate returns "
                    "one string for each source"
                )
            return model.pipeline().best_texts(texts)

    def translate_file(self, source_path: _Path, output_path: _Path, **keys: Any) -> None:
        """Translates plain text, a document or a catalog, as `nmt-main infer` does."""
        paths = _path("source_path", source_path), _path("output_path", output_path)
        infer_keys = "n_best", "with_scores", "with_confidence", "with_alignments"
        with LibraryProcess(), self._with(keys, *infer_keys) as model:
            files.translate_file(model, *paths)

    def score(self, sources: Iterable[str], targets: Iterable[str], **keys: Any) -> list[float]:
        """The negative log-probability of each target, given its source."""
        pairs = _pairs(sources, "targets", targets)
        with self._with(keys) as model:
            return [float(losses.sum()) for losses in model.pipeline().token_losses(pairs)]

    def evaluate(
        self,
        sources: Iterable[str],
        references: Iterable[str],
        *,
        scorers: Mapping[str, CallersScorer] | None = None,
        **keys: Any,
    ) -> dict[str, Any]:
        """The loss and the scores, as `nmt-main eval` prints them."""
        pairs, callers = _pairs(sources, "references", references), checked_scorers(scorers)
        if not pairs:
            raise UserError("sources: no sentence to evaluate on; pass at least one")
        with self._with(keys) as model:
            result = evaluate_set(model, EvalSet(pairs, model.config.data), callers)
        return result.record(self.step, "eval")

    @contextmanager
    def _with(self, keys: Mapping[str, Any], *infer_keys: str) -> Iterator[OpenedModel]:
        """Yields the model for one call. `infer_keys` are that call's further keywords."""
        with as_our_errors(), self._options():
            yield self.opened.with_keywords(keys, infer_keys)


def _request(
    config: _Config, overrides: Mapping[str, Any] | None, data_dir: _Path | None = None
) -> ResolvedConfig:
    reading = Reading(data_dir=os.fspath(data_dir) if data_dir else None)
    return resolve(users_layers(config, overrides), reading)


def _path(name: str, given: _Path) -> str:
    if not isinstance(given, str | os.PathLike) or not os.fspath(given):
        raise UserError(f"{name}: expected a file's path, not {given!r}")
    return os.path.expanduser(given)


def _sentences(name: str, given: Iterable[str]) -> list[str]:
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise UserError(f'{name}: expected a list of strings, such as ["A dog runs."]')
    sentences = list(given)
    for number, text in enumerate(sentences, 1):
        if not isinstance(text, str):
            raise UserError(f"{name}: item {number} is {text!r}; pass strings, and '' for none")
        if any("\ud800" <= character <= "\udfff" for character in text):
            raise UserError(f"{name}: item {number} is not valid Unicode; decode it anew")
    return [text.strip() for text in sentences]


def _pairs(sources: Iterable[str], name: str, targets: Iterable[str]) -> list[Pair]:
    sources, targets = _sentences("sources", sources), _sentences(name, targets)
    if len(sources) != len(targets):
        raise UserError(
            f"there are {len(sources):,} sources and {len(targets):,} {name}; give one for each"
        )
    return [Pair(source, target) for source, target in zip(sources, targets, strict=True)]
