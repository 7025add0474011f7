from collections import Counter
from fractions import Fraction
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from nmt.batching.batch import Example, RowShape, make_batch
from nmt.config.schema import ParamsConfig
from nmt.decoding import graph_search
from nmt.decoding.search import Search
from tests.model.helpers import make_model, slow

TARGET = SimpleNamespace(size=11, start_id=1, end_id=2, never_output=(0, 1))
CODEC = SimpleNamespace(target=TARGET, target_prefix=())
WORDS = range(3, 11)
SOURCES = [[4, 5, 6, 7, 3], [9], [10, 8, 8]]


def log_probs(model, source, outputs):
    """Of whole outputs, by the training path: without any cache."""
    rows = [[Example(source, [1, *output])] for output in outputs]
    batch = make_batch(rows, RowShape(len(source), max(map(len, outputs))))
    return (model.log_probs(batch) * batch.weights).numpy().sum(1)


def search(model, **keys):
    return Search(model, CODEC, ParamsConfig(**keys))


@pytest.mark.parametrize("pre_norm", [slow(True), False])
def test_cached_decoding_equals_uncached(pre_norm):
    model = make_model(pre_norm=pre_norm)
    found = search(model, maximum_decoding_length=6, minimum_decoding_length=3).beam_search(
        SOURCES, 1
    )
    for source, (best,) in zip(SOURCES, found, strict=True):
        output = []
        while len(output) < 6 and 2 not in output:
            options = [[*output, token] for token in (WORDS if len(output) < 3 else [2, *WORDS])]
            output = options[log_probs(model, source, options).argmax()]
        assert best.ids == [token for token in output if token != 2]
        np.testing.assert_allclose(best.score, log_probs(model, source, [output])[0], atol=1e-4)


@pytest.mark.parametrize(("penalty", "plain"), [(0, False), (2, False), (0.7, True)])
def test_a_wide_beam_finds_the_true_n_best(penalty, plain):
    model = make_model(decoder_layers=1)
    outputs = [[*words, 2] for n in (0, 1, 2) for words in product(WORDS, repeat=n)]
    outputs += map(list, product(WORDS, repeat=3))
    found = search(
        model,
        beam_width=600,
        maximum_decoding_length=3,
        length_penalty=penalty,
        length_normalization=plain,
    ).beam_search(SOURCES, 5)
    for source, hypotheses in zip(SOURCES, found, strict=True):
        scores = log_probs(model, source, outputs) / [
            (len(o) if plain else (5 + len(o)) / 6) ** penalty for o in outputs
        ]
        ranking = np.argsort(-scores)[:5]
        assert [h.ids for h in hypotheses] == [[t for t in outputs[i] if t != 2] for i in ranking]
        np.testing.assert_allclose([h.score for h in hypotheses], scores[ranking], atol=1e-4)


def both_searches(model, count, **keys):
    """The hypotheses for the first source: by `Search`, and by a saved_model's graph."""
    ids = tf.constant(SOURCES[:1])
    found = graph_search.beam_search(model, ids, ids > 0, CODEC, ParamsConfig(**keys), count)
    rows = zip(*(part[0].numpy().tolist() for part in found), strict=True)
    served = [(score, ids[:length]) for ids, length, score in rows]
    return search(model, **keys).beam_search(SOURCES[:1], count)[0], served


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("penalty", [slow(1000), slow(10_000), 1e308])
def test_a_huge_length_penalty_still_ranks_exactly(penalty):
    model = make_model(decoder_layers=1)
    outputs = [[2], *([word, last] for word in WORDS for last in (2, *WORDS))]
    exact = [  # 10,000 already puts every longer output first
        Fraction(float(log_prob)) / Fraction(5 + len(output), 6) ** min(int(penalty), 10_000)
        for log_prob, output in zip(log_probs(model, SOURCES[0], outputs), outputs, strict=True)
    ]
    ranking = np.argsort(exact)[::-1]
    keys = {"beam_width": 80, "maximum_decoding_length": 2, "length_penalty": penalty}
    for found in both_searches(model, len(outputs), **keys):
        assert [ids for _, ids in found] == [[t for t in outputs[i] if t != 2] for i in ranking]
        np.testing.assert_allclose([s for s, _ in found], np.float32(exact)[ranking], atol=1e-4)
    assert search(model, sampling_topk=0, **keys).sample(SOURCES[:1], [[0]])[0].score <= 0


@pytest.mark.parametrize("penalty", [slow(0), 1e308])
def test_missing_hypotheses_are_empty_and_score_worst(penalty):
    keys = {"beam_width": 14, "maximum_decoding_length": 1, "length_penalty": penalty}
    for found in both_searches(make_model(decoder_layers=1), 14, **keys):
        assert sorted(ids for _, ids in found[:9]) == [[], *([word] for word in WORDS)]
        assert found[8][0] > -np.inf and found[9:] == [(-np.inf, [])] * 5


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("temperature", "choices"), [(1e-300, 1), (1e300, 9)])
def test_extreme_temperatures_are_greedy_and_uniform(temperature, choices):
    keys = {"sampling_topk": 0, "sampling_temperature": temperature, "maximum_decoding_length": 1}
    drawn = search(make_model(decoder_layers=1), **keys).sample(
        [[9]] * 99, [[n] for n in range(99)]
    )
    assert len({tuple(ids) for _, ids in drawn}) == choices


def test_a_sentence_decodes_the_same_in_any_batch():
    beam = search(
        make_model(decoder_layers=1),
        beam_width=3,
        maximum_decoding_length=12,
        minimum_decoding_length=2,
    )
    together = [[h.ids for h in found] for found in beam.beam_search(SOURCES, 3)]
    assert together == [[h.ids for h in beam.beam_search([source], 3)[0]] for source in SOURCES]
    sampler = search(make_model(decoder_layers=1), sampling_topk=0, maximum_decoding_length=12)
    drawn = [h.ids for h in sampler.sample(SOURCES, [[0], [1], [2]])]
    assert drawn == [
        sampler.sample([source], [[seed]])[0].ids for seed, source in enumerate(SOURCES)
    ]


@pytest.mark.parametrize("count", [2, slow(3), 0])
def test_sampling_follows_the_tempered_top_k(count):
    model, keys = (
        make_model(decoder_layers=1),
        {"minimum_decoding_length": 1, "maximum_decoding_length": 1},
    )
    sampler = search(model, sampling_topk=count, sampling_temperature=0.5, **keys)
    counts = Counter(h.ids[0] for h in sampler.sample([[9]] * 3000, [[n] for n in range(3000)]))
    odds = np.exp(2 * log_probs(model, [9], [[word] for word in WORDS]))
    odds[np.argsort(odds)[:-count]] = 0
    assert len(counts) == count or not count
    np.testing.assert_allclose(
        [counts[word] / 3000 for word in WORDS], odds / odds.sum(), atol=0.03
    )
