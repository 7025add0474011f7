from collections import Counter
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from nmt.config.schema import ParamsConfig
from nmt.data.batch import Example, RowShape, make_batch
from nmt.model.decoder import Decoder
from nmt.model.search import Search

TARGET = SimpleNamespace(size=11, start_id=1, end_id=2, never_output=(0, 1))
WORDS = range(3, 11)
SOURCES = [[4, 5, 6, 7, 3], [9], [10, 8, 8]]


def log_probs(model, source, outputs):
    """Of whole outputs, by the training path: without any cache."""
    rows = [[Example(source, [1, *output])] for output in outputs]
    batch = make_batch(rows, RowShape(len(source), max(map(len, outputs))))
    return (model.log_probs(batch) * batch.weights).numpy().sum(1)


def search(model, **keys):
    return Search(Decoder(model), TARGET, ParamsConfig(**keys))


@pytest.mark.parametrize("pre_norm", [True, False])
def test_cached_decoding_equals_uncached(make_model, pre_norm):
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


@pytest.mark.parametrize("penalty", [0, 2])
def test_a_wide_beam_finds_the_true_n_best(make_model, penalty):
    model = make_model()
    outputs = [[*words, 2] for n in (0, 1, 2) for words in product(WORDS, repeat=n)]
    outputs += map(list, product(WORDS, repeat=3))
    found = search(
        model, beam_width=600, maximum_decoding_length=3, length_penalty=penalty
    ).beam_search(SOURCES, 5)
    for source, hypotheses in zip(SOURCES, found, strict=True):
        scores = log_probs(model, source, outputs) / [
            ((5 + len(o)) / 6) ** penalty for o in outputs
        ]
        ranking = np.argsort(-scores)[:5]
        assert [h.ids for h in hypotheses] == [[t for t in outputs[i] if t != 2] for i in ranking]
        np.testing.assert_allclose([h.score for h in hypotheses], scores[ranking], atol=1e-4)


def test_a_sentence_decodes_the_same_in_any_batch(make_model):
    beam = search(make_model(), beam_width=3, maximum_decoding_length=12, minimum_decoding_length=2)
    together = [[h.ids for h in found] for found in beam.beam_search(SOURCES, 3)]
    assert together == [[h.ids for h in beam.beam_search([source], 3)[0]] for source in SOURCES]
    sampler = search(make_model(), sampling_topk=0, maximum_decoding_length=12)
    drawn = [h.ids for h in sampler.sample(SOURCES, [[0], [1], [2]])]
    assert drawn == [
        sampler.sample([source], [[seed]])[0].ids for seed, source in enumerate(SOURCES)
    ]


def test_sampling_follows_the_tempered_top_k(make_model):
    model, keys = make_model(), {"minimum_decoding_length": 1, "maximum_decoding_length": 1}
    sampler = search(model, sampling_topk=3, sampling_temperature=0.5, **keys)
    counts = Counter(h.ids[0] for h in sampler.sample([[9]] * 3000, [[n] for n in range(3000)]))
    odds = np.exp(2 * log_probs(model, [9], [[word] for word in WORDS]))
    odds[np.argsort(odds)[:-3]] = 0
    assert len(counts) == 3
    np.testing.assert_allclose(
        [counts[word] / 3000 for word in WORDS], odds / odds.sum(), atol=0.03
    )
