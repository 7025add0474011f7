"""Guided alignment without a file of links."""

import numpy as np
import pytest

from nmt.batching.updates import Cursor
from tests.batching.test_alignments import GUIDED, WORDS
from tests.support import plan_of, write_lines


def write_dictionary_corpus(folder):
    """Word `sN` means `tN`, and the target's order is random."""
    random = np.random.default_rng(0)
    sources = [random.permutation(40)[: random.integers(2, 9)] for _ in range(400)]
    write_lines(folder / "train.en", [" ".join(f"s{n}" for n in own) for own in sources])
    targets = map(random.permutation, sources)
    write_lines(folder / "train.de", [" ".join(f"t{n}" for n in own) for own in targets])


@pytest.mark.parametrize("sharing", ["all", "none"])
def test_each_word_is_linked_to_its_translation_within_its_pair(tmp_path, sharing):
    write_dictionary_corpus(tmp_path)
    model = {"share_embeddings": sharing}
    plan = plan_of(tmp_path, tmp_path, data=WORDS, params=GUIDED, model=model)
    batch = next(plan.stream.updates(Cursor())).batch()
    same_pair = batch.target_segments[:, :, None] == batch.source_segments[:, None]
    assert not batch.links[~same_pair].any() and not batch.links[batch.weights == 0].any()

    labels = np.array(plan.codec.target.tokens())[batch.labels]
    linked_ids = np.take_along_axis(batch.source_ids, batch.links.argmax(2), 1)
    linked = np.array(plan.codec.source.tokens())[linked_ids]
    is_word = np.char.startswith(labels, "t")
    assert is_word.sum() > 100
    assert linked[is_word].tolist() == [f"s{label[1:]}" for label in labels[is_word]]
    assert batch.links.max(2)[is_word].mean() > 0.8


def test_a_rows_links_depend_on_no_other_row_and_no_cache(tmp_path, corpus):
    data = {"augment": {"names": 0.5}, "subwords": {"sampling": 0.2}, "placeholders": True}

    def first_update(cache):
        plan = plan_of(tmp_path, corpus, data=data | {"cache_dir": str(cache)}, params=GUIDED)
        return next(plan.stream.updates(Cursor()))

    whole, again = first_update(tmp_path / "first"), first_update(tmp_path / "second")
    assert whole.batch().links.any()
    np.testing.assert_array_equal(again.take(slice(1, 2)).batch().links, whole.batch().links[1:2])
