"""Beam search and sampling, steered by the host. Sentences leave the batch as they finish."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nmt.config.schema import ParamsConfig
from nmt.decoding.decoder import Decoder, DecoderState
from nmt.decoding.length_penalty import merit
from nmt.decoding.next_token import bans, keys_of
from nmt.tokens.tokenizer import Tokenizer


class Hypothesis(NamedTuple):
    score: float  # the log-probability, divided by the length penalty
    ids: list[int]


class _Candidate(NamedTuple):
    merit: float
    ids: list[int]

    def scored(self) -> Hypothesis:
        return Hypothesis(-float(np.exp(-self.merit)), self.ids)


class Search:
    """Each hypothesis goes on from `prefix`, which is neither scored nor returned."""

    def __init__(
        self, decoder: Decoder, target: Tokenizer, params: ParamsConfig, prefix: Sequence[int] = ()
    ) -> None:
        self.decoder, self.target, self.params = decoder, target, params
        *self._fed_first, self._first_id = target.start_id, *prefix
        self._may_end, self._may_not_end = bans(target)
        self._draw = decoder._drawing(params)

    def beam_search(self, sources: Sequence[Sequence[int]], wanted: int) -> list[list[Hypothesis]]:
        """The `wanted` best hypotheses for each source, best first.

        Where fewer exist, the rest are empty, and score -inf.
        """
        width, state = self.params.beam_width, self._start(sources)
        finished: list[list[_Candidate]] = [[] for _ in sources]
        active: np.ndarray = np.arange(len(sources))
        parents: np.ndarray = active[:, None]
        scores: np.ndarray = np.zeros((len(sources), 1))
        history: np.ndarray = np.full((len(sources), 1, 1), self._first_id)
        for length in range(1, self.params.maximum_decoding_length + 1):
            # One more than the width, in case the end token is among a hypothesis's best.
            count = min(width + 1, self.target.size)
            tokens, log_probs = self.decoder.step(
                state, history[..., -1], parents, self._bias(length), count
            )
            totals = (scores[..., None] + log_probs).reshape(len(active), -1)
            ranking = np.argsort(-totals, axis=1, kind="stable")[:, : 2 * width]
            totals = np.take_along_axis(totals, ranking, 1)
            tokens = np.take_along_axis(tokens.reshape(len(active), -1), ranking, 1)
            beams, ends = ranking // count, tokens == self.target.end_id
            for row, rank in np.argwhere((ends & np.isfinite(totals))[:, :width]):
                ids = history[row, beams[row, rank], 1:].tolist()
                finished[active[row]].append(self._candidate(totals[row, rank], ids, length))

            alive = np.argsort(ends, axis=1, kind="stable")[:, :width]
            scores, tokens, beams = (
                np.take_along_axis(values, alive, 1)
                for values in (np.where(ends, -np.inf, totals), tokens, beams)
            )
            rows = np.arange(len(active))[:, None]
            parents = rows * history.shape[1] + beams
            history = np.concatenate([history[rows, beams], tokens[..., None]], -1)
            bests = zip(active, merit(scores[:, 0], length, self.params), strict=True)
            going = np.flatnonzero(
                [not self._is_settled(finished[i], best, wanted) for i, best in bests]
            )
            if len(going) < len(active):
                active, parents, scores, history = (
                    a[going] for a in (active, parents, scores, history)
                )
                if not len(going):
                    break
                state.keep_sentences(going)
        for row, sentence in enumerate(active):  # these reached the length limit
            for score, ids in zip(scores[row], history[row, :, 1:].tolist(), strict=True):
                if np.isfinite(score):  # a beam wider than the choices holds banned tokens too
                    finished[sentence].append(self._candidate(score, ids, len(ids)))
        for found in finished:
            found.sort(key=lambda candidate: -candidate.merit)
            found += [_Candidate(-np.inf, []) for _ in range(wanted - len(found))]
        return [[candidate.scored() for candidate in found[:wanted]] for found in finished]

    def sample(
        self, sources: Sequence[Sequence[int]], seeds: Sequence[Sequence[int]]
    ) -> list[Hypothesis]:
        """One draw for each source. It depends on that source's seed, and not on its batch."""
        state, keys = self._start(sources), keys_of(seeds)
        outputs: list[list[int]] = [[] for _ in sources]
        scores, active = np.zeros(len(sources)), np.arange(len(sources))
        parents, ids = active, np.full(len(sources), self._first_id)
        for length in range(1, self.params.maximum_decoding_length + 1):
            tokens, log_probs = self._draw(
                state, ids, parents, self._bias(length), keys[active], length
            )
            scores[active] += log_probs
            for sentence, token in zip(active, tokens.tolist(), strict=True):
                outputs[sentence].append(token)
            parents = np.flatnonzero(tokens != self.target.end_id)
            if not len(parents):
                break
            if len(parents) < len(active):
                state.keep_sentences(parents)
            active, ids = active[parents], tokens[parents]
        return [
            self._candidate(
                score, [token for token in output if token != self.target.end_id], len(output)
            ).scored()
            for score, output in zip(scores, outputs, strict=True)
        ]

    def _start(self, sources: Sequence[Sequence[int]]) -> DecoderState:
        state, each = self.decoder.start(sources), np.arange(len(sources))[:, None]
        for token in self._fed_first:
            self.decoder.step(state, np.full_like(each, token), each, self._may_end, 1)
        return state

    def _bias(self, length: int) -> np.ndarray:
        return self._may_end if length > self.params.minimum_decoding_length else self._may_not_end

    def _candidate(self, log_prob: float, ids: list[int], length: int) -> _Candidate:
        return _Candidate(merit(log_prob, length, self.params), ids)

    def _is_settled(self, finished: list[_Candidate], best_alive: float, wanted: int) -> bool:
        """Exact, as scores only fall. A penalty lets them rise: then a full beam must end."""
        if len(finished) < max(wanted, self.params.beam_width if self.params.length_penalty else 0):
            return False
        return best_alive <= sorted(candidate.merit for candidate in finished)[-wanted]
