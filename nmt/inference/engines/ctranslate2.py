"""Runs a CTranslate2 export, without TensorFlow."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nmt.config.schema import DEFAULT_SIZES, Batching, InferConfig, RunConfig
from nmt.console import warn
from nmt.decoding.length_penalty import ranking_key, score_of
from nmt.errors import RunError, UserError
from nmt.inference.engines.base import Engine, Hypothesis, IdPair, Ids, unframed
from nmt.interop.to_ctranslate2 import NEVER, is_framed_by_caller
from nmt.tokens.codec import Codec

ON_CPU = InferConfig(device="cpu")  # for checking an export, while TensorFlow has the GPU


class CTranslate2Engine(Engine):
    def __init__(self, folder: Path, codec: Codec, infer: InferConfig = ON_CPU) -> None:
        try:
            import ctranslate2
        except ImportError:
            raise UserError(f"{folder} needs CTranslate2: pip install ctranslate2") from None
        self._source, self._target = codec.source.tokens(), codec.target.tokens()
        self._ids = {token: index for index, token in enumerate(self._target)}
        options = {"compute_type": infer.compute_type, "intra_threads": infer.threads or 0}
        if infer.device == "cuda" or infer.device == "auto" and ctranslate2.get_cuda_device_count():
            try:
                self._translator = ctranslate2.Translator(str(folder), "cuda", **options)
                self._translator.score_batch([self._source[:1]], [self._target[:1]])  # loads cuBLAS
                return
            except (RuntimeError, ValueError) as error:
                if infer.device == "cuda":
                    raise UserError(f"infer.device: cuda failed ({error}); try cpu") from None
                warn(f"CTranslate2 cannot use the GPU ({error}), so it runs on the CPU")
        try:
            self._translator = ctranslate2.Translator(str(folder), "cpu", **options)
        except (RuntimeError, ValueError, MemoryError) as error:
            remedy = "set infer.compute_type" if "compute type" in str(error) else "copy it again"
            raise UserError(f"CTranslate2 cannot load {folder} ({error}); {remedy}") from None

    def check_search(self, codec: Codec, config: RunConfig) -> None:
        if config.params.sampling_topk != 1 and "seed" in config.train.model_fields_set:
            warn("train.seed has no effect on CTranslate2's sampling; use the checkpoint for that")

    def search(
        self, sources: Sequence[Ids], seeds: Sequence[int], codec: Codec, config: RunConfig
    ) -> list[list[Hypothesis]]:
        params, prefix = config.params, len(codec.target_prefix)
        count = params.candidate_count(config.infer.n_best)
        shortest, longest = params.minimum_decoding_length, params.maximum_decoding_length
        with_attention = bool(params.replace_unknown_target or config.infer.with_alignments)
        if params.sampling_topk == 1:
            width, temperature = params.beam_width, 1.0
            # It has only one of our two length penalties, so we rank all that the beam found.
            wanted = width if params.length_penalty else min(params.num_hypotheses or count, width)
        else:
            width, wanted = 1, count
            temperature = min(max(params.sampling_temperature, 1e-30), 1e30)  # float32 holds these
        results = _run(
            self._translator.translate_batch,
            config.infer,
            [self._source_tokens(ids, codec) for ids in sources],
            [self._target_tokens([], codec)] * len(sources) if prefix else None,
            beam_size=width,
            length_penalty=0,
            num_hypotheses=wanted,
            return_scores=True,
            return_attention=with_attention,
            sampling_topk=min(params.sampling_topk, codec.target.size),
            sampling_temperature=temperature,
            min_decoding_length=shortest + prefix if shortest else 0,
            max_decoding_length=longest + prefix,
        )

        def ranked(source: Ids, result: Any) -> list[Hypothesis]:
            found = [[self._ids[t] for t in tokens[prefix:]] for tokens in result.hypotheses]
            lengths = np.minimum([len(ids) + 1 for ids in found], longest)  # with the end token
            keys = ranking_key(np.minimum(result.scores, 0), lengths, params)
            hypotheses = []
            for rank in np.argsort(-keys, kind="stable")[:count]:
                ids, attention = found[rank], None
                if with_attention and ids:
                    attention = _unframed(result.attention[rank], codec, source, ids)
                hypotheses.append(Hypothesis(score_of(keys[rank]), ids, attention))
            return hypotheses

        return list(map(ranked, sources, results))

    def token_losses(
        self, pairs: Sequence[IdPair], codec: Codec, batching: Batching
    ) -> list[np.ndarray]:
        results = _run(self._translator.score_batch, batching, *self._tokens(pairs, codec))
        prefix = len(codec.target_prefix)
        return [_without_ban(-np.array(own.log_probs[prefix:], np.float32)) for own in results]

    def attention(
        self, pairs: Sequence[IdPair], codec: Codec, batching: Batching
    ) -> list[np.ndarray]:
        """Its scoring gives no attention, so each target is forced as the prefix of a search."""
        sources, targets = self._tokens(pairs, codec)
        results = _run(
            self._translator.translate_batch,
            batching,
            sources,
            targets,
            beam_size=1,
            return_attention=True,
            max_decoding_length=max(map(len, targets), default=0) + 1,
        )
        found = (result.attention[0] for result in results)
        return [_unframed(rows, codec, *pair) for rows, pair in zip(found, pairs, strict=True)]

    def _tokens(self, pairs: Sequence[IdPair], codec: Codec) -> tuple[list[Any], list[Any]]:
        sources = [self._source_tokens(source, codec) for source, _ in pairs]
        return sources, [self._target_tokens(target, codec) for _, target in pairs]

    def _source_tokens(self, ids: Ids, codec: Codec) -> list[str]:
        if is_framed_by_caller(codec) or not (codec.source_start or codec.source_end):
            return [self._source[index] for index in codec.frame_source(ids)]
        return [self._source[index] for index in (*codec.source_prefix, *ids)]

    def _target_tokens(self, ids: Ids, codec: Codec) -> list[str]:
        return [self._target[index] for index in (*codec.target_prefix, *ids)]


def _without_ban(losses: np.ndarray) -> np.ndarray:
    """Takes the export's bias off the tokens that it never writes, such as a reference's <unk>.

    What is left is the log of the other tokens' odds against that one."""
    return np.where(losses > -NEVER / 2, np.logaddexp(0, losses + NEVER), losses)


def _unframed(attention: list[list[float]], codec: Codec, source: Ids, target: Ids) -> np.ndarray:
    # CTranslate2 gives no column for a start token that it has added itself.
    added = 0 if is_framed_by_caller(codec) else len(codec.source_start)
    return unframed(np.pad(attention, [(0, 0), (added, 0)]), codec, source, target)


def _run(method: Callable[..., Any], batching: Batching, *inputs: Any, **options: Any) -> Any:
    size = batching.batch_size or DEFAULT_SIZES[batching.batch_type]
    options |= {"max_batch_size": size, "batch_type": batching.batch_type, "max_input_length": 0}
    try:
        return method(*inputs, **options)
    except (RuntimeError, ValueError) as error:
        raise RunError(f"CTranslate2 failed ({error}); use the checkpoint instead") from None
