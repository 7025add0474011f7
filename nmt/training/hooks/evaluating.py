"""Scores the validation sets, whenever that is due."""

import math
from dataclasses import replace

from nmt.errors import UserError
from nmt.evaluation.scoring import Evaluation, evaluate, with_mean
from nmt.inference.engines.checkpoint import CheckpointEngine
from nmt.inference.pipeline import Pipeline
from nmt.runtime.allocator import release_freed_memory
from nmt.runtime.backend import current_backend
from nmt.tokens.directions import directed
from nmt.training.run import Hook, Run, ScorerFailed
from nmt.training.stage import Stage

_SECONDS_PER_BATCH = 600  # before it counts as a hang
_PAIRS_PER_CORPUS = 64


class Evaluating(Hook):
    def __init__(self, stage: Stage) -> None:
        plan, allowance = stage.plan, stage.sizing.evaluation_allowance
        self.stage, self.config, self._evaluated_at = stage, plan.config.eval, 0.0
        model, precision = stage.learner.whole_model, plan.config.train.precision
        self.engine = CheckpointEngine(model, precision, allowance, current_backend())
        self.engine.batcher.between_batches = self._between_batches
        Pipeline(self.engine, plan.codec, plan.config).warn_of_unused_keys()  # before step 1

    def between_updates(self, run: Run) -> None:
        if not self._is_due():
            return
        stage, learner = self.stage, self.stage.learner
        release_freed_memory()
        try:
            with (
                stage.team.slow(_SECONDS_PER_BATCH),
                learner.train_op.averaged(),
                learner.translating(),
            ):
                results = {name: self._evaluate(name) for name in stage.plan.eval_sets}
        except (ScorerFailed, UserError) as error:  # the run saves first, as when a hook fails
            if not stage.callers.scorers:
                raise
            stage.callers.failure = error.__cause__ or error
            run.stop()
            return
        release_freed_memory()
        results |= with_mean(self.config, results)
        scores = ({"step": run.step, "eval_set": n, **r.metrics} for n, r in results.items())
        names = sorted(results, key=lambda name: name == stage.plan.best_set)  # the last wins
        fits = {key: fit for name in names for key, fit in results[name].calibrations.items()}
        stage.advance(evaluations=(*stage.progress.evaluations, *scores), calibrations=fits)
        for name, result in results.items():
            if self.config.save_eval_predictions and stage.team.leads and result.predictions:
                result.save_predictions(run.folder, name, run.step)
            stage.tell("on_evaluation", result.record(run.step, name))
        stage.check_interruptions()
        self._evaluated_at = stage.clock

    def corpus_losses(self) -> dict[str, float]:
        """The loss on each corpus of a mixture, on the same pairs each time and without dropout or
        smoothing: an update may hold few of a small corpus, and none of one that is left out."""
        plan, team, losses = self.stage.plan, self.stage.team, dict[str, float]()
        if len(plan.texts) == 1:
            return losses
        # A signal must wait, or this update would be saved without its record.
        batcher = replace(self.engine.batcher, between_batches=team.tick)
        with team.slow(_SECONDS_PER_BATCH), self.stage.learner.translating():
            for text, corpus in zip(plan.texts, plan.stream.mixture.corpora, strict=True):
                examples = corpus.sample(_PAIRS_PER_CORPUS).examples()
                rows = self.engine.log_probs(examples, self.config, batcher)
                total = math.fsum(float(row.sum()) for row in rows)
                losses[f"loss/{text.label}"] = -total / sum(map(len, rows))
        return losses

    def _evaluate(self, name: str) -> Evaluation:
        plan, callers = self.stage.plan, self.stage.callers.scorers
        data = plan.config.data.for_eval_set(name)
        config = plan.config.model_copy(update={"data": data})
        pipeline = Pipeline(self.engine, directed(plan.codec, data), config, reports_faults=False)
        return evaluate(pipeline, plan.eval_sets[name], plan.codec.markup, callers, self.stage.team)

    def _is_due(self) -> bool:
        stage, plan, step = self.stage, self.stage.plan, self.stage.progress.step
        if not plan.eval_sets or stage.progress.is_evaluated:
            return False
        if step == 0:  # a starting model's score is the one to beat
            return plan.config.train.init_from is not None
        if plan.config.train.stages:
            schedule = plan.stage_schedule
            if step in (schedule.start_of(schedule.number), schedule.start_of(schedule.number + 1)):
                return True  # a stage has ended
        steps, delay = self.config.steps, self.config.eval_delay
        is_on_interval = steps is not None and step % steps == 0
        has_waited = delay is not None and stage.clock - self._evaluated_at >= delay
        return is_on_interval or has_waited or bool(stage.reason_to_end)

    def _between_batches(self) -> None:
        self.stage.team.tick()
        self.stage.check_signals()
