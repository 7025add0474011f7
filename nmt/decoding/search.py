"""Beam search and sampling, steered by the host.

Sentences leave the batch as they finish, and no shape costs a compile.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nmt.config.schema import ParamsConfig
from nmt.decoding.decoder import Decoder, DecoderState, Sentences
from nmt.decoding.length_penalty import ranking_key, score_of
from nmt.decoding.next_token import bans, keys_of
from nmt.model.transformer import Transformer
from nmt.tokens.codec import Codec


class Hypothesis(NamedTuple):
    score: float  # the log-probability, divided by the length penalty
    ids: list[int]


class _Finished(NamedTuple):
    key: float  # its `ranking_key`
    ids: list[int]

    def scored(self) -> Hypothesis:
        return Hypothesis(score_of(self.key), self.ids)


class Search:
    """Each hypothesis goes on from the codec's target prefix, which is not scored or returned."""

    def __init__(self, model: Transformer, codec: Codec, params: ParamsConfig) -> None:
        self.decoder, self.target, self.params = Decoder(model, params), codec.target, params
        *self._fed_first, self._first_id = codec.target.start_id, *codec.target_prefix
        self._may_end, self._may_not_end = bans(codec.target)

    def beam_search(self, sources: Sentences, wanted: int) -> list[list[Hypothesis]]:
        """The `wanted` best hypotheses for each source, best first.

        Where fewer exist, the rest are empty, and score -inf.
        """
        width, state = self.params.beam_width, self._start(sources)
        k = min(width + 1, self.target.size)  # one more, in case the end is among a beam's best
        finished: list[list[_Finished]] = [[] for _ in sources]
        active: np.ndarray = np.arange(len(sources))  # the sentences that are still in the batch
        parents: np.ndarray = active[:, None]  # [active, beams], each beam's row in the cache
        scores: np.ndarray = np.zeros((len(sources), 1))  # [active, beams], log-probabilities
        history: np.ndarray = np.full((len(sources), 1, 1), self._first_id)  # [..., tokens]
        for length in range(1, self.params.maximum_decoding_length + 1):
            # Rank each sentence's extensions: [active, 2 * width].
            bias, rows = self._bias(length), np.arange(len(active))[:, None]
            tokens, log_probs = state.step(self.decoder.top_k, history[..., -1], parents, bias, k)
            totals = (scores.reshape(-1, 1) + log_probs).reshape(len(active), -1)
            ranking = np.argsort(-totals, axis=1, kind="stable")[:, : 2 * width]
            beams = ranking // k
            totals, tokens = totals[rows, ranking], tokens.reshape(len(active), -1)[rows, ranking]

            # Those among the first `width` that end are finished.
            ends = tokens == self.target.end_id
            for row, rank in np.argwhere((ends & np.isfinite(totals))[:, :width]):
                ids = history[row, beams[row, rank], 1:].tolist()
                finished[active[row]].append(self._finished(totals[row, rank], ids, length))

            # The best `width` that do not end are the next beams.
            alive = np.argsort(ends, axis=1, kind="stable")[:, :width]
            scores = np.where(ends, -np.inf, totals)[rows, alive]
            tokens, beams = tokens[rows, alive], beams[rows, alive]
            parents = rows * history.shape[1] + beams
            history = np.concatenate([history[rows, beams], tokens[..., None]], -1)

            # The sentences that are done leave the batch.
            best_keys = zip(active, ranking_key(scores[:, 0], length, self.params), strict=True)
            is_done = [self._is_done(finished[index], key, wanted) for index, key in best_keys]
            if any(is_done):
                kept = np.flatnonzero(np.logical_not(is_done))
                active, parents = active[kept], parents[kept]
                scores, history = scores[kept], history[kept]
                if all(is_done):
                    break
                state.keep_sentences(kept)
        for row, index in enumerate(active):  # these reached the length limit
            for score, ids in zip(scores[row], history[row, :, 1:].tolist(), strict=True):
                if np.isfinite(score):  # a beam wider than the choices holds banned tokens too
                    finished[index].append(self._finished(score, ids, len(ids)))
        return [_best(hypotheses, wanted) for hypotheses in finished]

    def sample(self, sources: Sentences, seeds: Sentences) -> list[Hypothesis]:
        """One draw for each source. It depends on that source's seed, and not on its batch."""
        state, keys, end_id = self._start(sources), keys_of(seeds), self.target.end_id
        outputs: list[list[int]] = [[] for _ in sources]
        scores, active = np.zeros(len(sources)), np.arange(len(sources))
        parents, ids = active, np.full(len(sources), self._first_id)
        for length in range(1, self.params.maximum_decoding_length + 1):
            inputs = ids[:, None], parents, self._bias(length), keys[active], length
            tokens, log_probs = state.step(self.decoder.draw, *inputs)
            scores[active] += log_probs
            for index, token in zip(active, tokens.tolist(), strict=True):
                outputs[index].append(token)
            parents = np.flatnonzero(tokens != end_id)
            if not len(parents):
                break
            if len(parents) < len(active):
                state.keep_sentences(parents)
            active, ids = active[parents], tokens[parents]
        drawn = []
        for score, output in zip(scores, outputs, strict=True):
            without_end = [token for token in output if token != end_id]
            drawn.append(self._finished(score, without_end, len(output)).scored())
        return drawn

    def _start(self, sources: Sentences) -> DecoderState:
        state, rows = self.decoder.start(sources), np.arange(len(sources))[:, None]
        for token in self._fed_first:
            state.step(self.decoder.top_k, np.full_like(rows, token), rows, self._may_end, 1)
        return state

    def _bias(self, length: int) -> np.ndarray:
        return self._may_end if length > self.params.minimum_decoding_length else self._may_not_end

    def _finished(self, log_prob: float, ids: list[int], length: int) -> _Finished:
        return _Finished(ranking_key(log_prob, length, self.params), ids)

    def _is_done(self, finished: list[_Finished], best_alive: float, wanted: int) -> bool:
        """Whether the best key of a live beam is no better than the `wanted` best finished ones.

        That is exact, since scores only fall. A length penalty lets them rise, so with one, a
        full beam must have finished too.
        """
        needed = max(wanted, self.params.beam_width) if self.params.length_penalty else wanted
        if len(finished) < needed:
            return False
        return best_alive <= sorted(hypothesis.key for hypothesis in finished)[-wanted]


def _best(finished: Sequence[_Finished], wanted: int) -> list[Hypothesis]:
    ranked = sorted(finished, key=lambda hypothesis: -hypothesis.key)
    missing = [Hypothesis(-np.inf, []) for _ in range(wanted - len(ranked))]
    return [hypothesis.scored() for hypothesis in ranked[:wanted]] + missing
