"""Runs a CTranslate2 export as its user would, without TensorFlow."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nmt.config.schema import Batching, RunConfig
from nmt.decoding.length_penalty import ranking_key
from nmt.errors import RunError, UserError
from nmt.inference.alignments import Attended, without_frames
from nmt.tokens.codec import Codec
from nmt.tokens.pieces import Pieces

Sentences = Sequence[Sequence[int]]


def is_framed_by_caller(codec: Codec) -> bool:
    """A Hugging Face tokenizer ends the source itself, so CTranslate2 must not do it again."""
    return isinstance(codec.source, Pieces)


def around_source(codec: Codec) -> tuple[list[str], list[str]]:
    """The tokens that the caller puts before and after a sentence's own."""
    tokens, before, after = codec.source.tokens(), codec.before_source, codec.after_source
    if not is_framed_by_caller(codec):
        before, after = codec.source_prefix, ()
    return [tokens[index] for index in before], [tokens[index] for index in after]


class CTranslate2Engine:
    def __init__(self, folder: Path, codec: Codec) -> None:
        try:
            import ctranslate2
        except ImportError:
            raise UserError(f"{folder} needs CTranslate2: pip install ctranslate2") from None
        try:
            self._translator = ctranslate2.Translator(str(folder))
        except (RuntimeError, ValueError, MemoryError) as error:
            raise UserError(f"CTranslate2 cannot load {folder} ({error}); copy it again") from None
        self._source, self._target = codec.source.tokens(), codec.target.tokens()
        self._ids = {token: index for index, token in enumerate(self._target)}

    def translate(
        self, sources: Sentences, codec: Codec, config: RunConfig
    ) -> list[list[Attended]]:
        """The candidates for each source, best first."""
        params, prefix = config.params, [self._target[index] for index in codec.target_prefix]
        least, most = params.minimum_decoding_length, params.maximum_decoding_length
        width = params.beam_width if params.sampling_topk == 1 else 1
        count = params.candidate_count(1)
        temperature = min(max(params.sampling_temperature, 1e-30), 1e30)  # float32 holds these
        results = _run(
            self._translator.translate_batch,
            config.infer,
            self._framed(sources, codec),
            [prefix] * len(sources) if prefix else None,
            beam_size=width,
            # It has only one of our two length penalties, so we rank all that the beam found.
            length_penalty=0,
            num_hypotheses=width
            if params.length_penalty
            else min(params.num_hypotheses or count, width),
            return_scores=True,
            return_attention=params.replace_unknown_target,
            sampling_topk=min(params.sampling_topk, codec.target.size),
            sampling_temperature=1 if params.sampling_topk == 1 else temperature,
            min_decoding_length=least and least + len(prefix),
            max_decoding_length=most + len(prefix),
        )

        def best(source: Sequence[int], result: Any) -> list[Attended]:
            found = [tokens[len(prefix) :] for tokens in result.hypotheses]
            lengths = np.minimum([len(tokens) + 1 for tokens in found], most)
            merits = ranking_key(np.minimum(result.scores, 0), lengths, params)

            def attended(rank: int) -> Attended:
                score, ids = -float(np.exp(-merits[rank])), [self._ids[t] for t in found[rank]]
                if not (params.replace_unknown_target and ids):
                    return Attended(score, ids)
                # Its attention has no column for a start that it has added itself.
                added = 0 if is_framed_by_caller(codec) else len(codec.source_start)
                shares = np.pad(result.attention[rank], [(0, 0), (added, 0)])
                return Attended(score, ids, without_frames(shares, codec, source, ids))

            return list(map(attended, np.argsort(-merits, kind="stable")[:count]))

        return list(map(best, sources, results))

    def token_losses(
        self, sources: Sentences, targets: Sentences, codec: Codec, config: RunConfig
    ) -> list[np.ndarray]:
        prefix = codec.target_prefix
        results = _run(
            self._translator.score_batch,
            config.score,
            self._framed(sources, codec),
            [[self._target[index] for index in (*prefix, *ids)] for ids in targets],
        )
        return [-np.array(result.log_probs[len(prefix) :], np.float32) for result in results]

    def _framed(self, sources: Sentences, codec: Codec) -> list[list[str]]:
        if is_framed_by_caller(codec):
            return [[self._source[i] for i in codec.frame_source(ids)] for ids in sources]
        before, after = around_source(codec)
        empty = (
            [] if codec.source_start or codec.source_end else [self._source[codec.source.end_id]]
        )
        return [[*before, *(self._source[i] for i in ids), *after] or empty for ids in sources]


def _run(method: Callable[..., Any], batching: Batching, *inputs: Any, **options: Any) -> Any:
    size = batching.batch_size or (1024 if batching.batch_type == "tokens" else 64)
    options |= {"max_batch_size": size, "batch_type": batching.batch_type, "max_input_length": 0}
    try:
        return method(*inputs, **options)
    except (RuntimeError, ValueError) as error:
        raise RunError(f"CTranslate2 failed ({error}); use the checkpoint instead") from None
