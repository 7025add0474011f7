"""Scores the validation sets, whenever that is due."""

from nmt.errors import UserError
from nmt.evaluation.scorers import Judge
from nmt.evaluation.scoring import Evaluation, evaluate, with_mean
from nmt.inference.batching import Batcher
from nmt.inference.translator import Translator
from nmt.runtime.allocator import release_freed_memory
from nmt.tokens.directions import directed
from nmt.training.corpus_losses import corpus_losses
from nmt.training.run import Hook, Run, ScorerFailed
from nmt.training.stage import Stage

_SECONDS_PER_BATCH = 600  # before it counts as a hang


class Evaluating(Hook):
    def __init__(self, stage: Stage) -> None:
        plan, allowance = stage.plan, stage.sizing.evaluation_allowance
        self.stage, self.config, self._evaluated_at = stage, plan.config.eval, 0.0
        self.translator = Translator(stage.learner.model, plan.codec, plan.config)
        self.batcher = Batcher(self.config, allowance, self._between_batches)

    def between_updates(self, run: Run) -> None:
        if not self._is_due():
            return
        stage = self.stage
        release_freed_memory()
        try:
            with stage.team.slow(_SECONDS_PER_BATCH), stage.learner.train_op.averaged():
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
        stage.advance(evaluations=(*stage.progress.evaluations, *scores))
        for name, result in results.items():
            if self.config.save_eval_predictions and stage.team.leads and result.predictions:
                result.save_predictions(run.folder, name, run.step)
            stage.tell("on_evaluation", result.record(run.step, name))
        stage.confer()
        self._evaluated_at = stage.clock

    def corpus_losses(self) -> dict[str, float]:
        if len(self.stage.plan.texts) == 1:
            return {}
        # A signal must wait, or this update would be saved without its record.
        batcher = Batcher(self.config, self.batcher.allowance, self.stage.team.tick)
        with self.stage.team.slow(_SECONDS_PER_BATCH):
            return corpus_losses(self.stage.plan, self.translator, batcher)

    def _evaluate(self, name: str) -> Evaluation:
        plan, callers = self.stage.plan, self.stage.callers.scorers
        data = plan.config.data.for_eval_set(name)
        judge = Judge(self.config.bleu_tokenize, data.target_language, plan.codec.markup, callers)
        translator = self.translator._with_codec(directed(plan.codec, data))
        return evaluate(translator, plan.eval_sets[name], self.batcher, self.stage.team, judge)

    def _is_due(self) -> bool:
        stage, steps, delay = self.stage, self.config.steps, self.config.eval_delay
        if not stage.plan.eval_sets or stage.progress.is_evaluated:
            return False
        if stage.progress.step == 0:  # the score to beat
            return stage.plan.config.train.init_from is not None
        if stage.plan.config.train.stages and stage.progress.step in (
            stage.plan.stage_schedule.start_of(stage.plan.stage_schedule.number + n) for n in (0, 1)
        ):
            return True  # a stage has ended
        has_waited = delay is not None and stage.clock - self._evaluated_at >= delay
        return has_waited or bool(steps and stage.progress.step % steps == 0 or stage.reason_to_end)

    def _between_batches(self) -> None:
        self.stage.team.tick()
        self.stage.check_signals()
