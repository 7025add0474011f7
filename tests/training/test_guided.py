"""A guided run, and what its head gives to `infer`, `score` and the exports."""

from itertools import pairwise

import numpy as np
import pytest

import nmt
from nmt.batching.updates import Cursor
from nmt.cli import main
from nmt.inference.alignments import by_units, output_bounds, with_unknowns_replaced
from nmt.tokens.codec import Codec
from nmt.tokens.pieces import Pieces
from nmt.tokens.subwords import Subwords
from nmt.training.learner import Learner
from tests.batching.test_alignments import GUIDED, WORDS, guided_plan, scrambled, write_linked
from tests.support import plan_of, train, train_eagerly, weights_of, write_lines
from tests.training.test_splits import SGD, flat_weights, learn

SOURCES = ["a b Paris c", "", "d Ünal 42 a", "c d"]
TARGETS = ["B Paris C", "", "Ünal 42 A", "D"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """It learns to drop the first word, and to put the rest in capitals. `x` is unknown."""
    folder, random = tmp_path_factory.mktemp("guided"), np.random.default_rng(0)
    sources = [random.choice(list("abcdx"), random.integers(2, 5)) for _ in range(900)]
    links = [" ".join(f"{n + 1}-{n}" for n in range(len(words) - 1)) for words in sources]
    texts = [(" ".join(words), " ".join(words[1:]).upper()) for words in sources]
    write_linked(folder, [(*text, line) for text, line in zip(texts, links, strict=True)])
    vocabulary = write_lines(folder / "vocab", "<blank> <s> </s> go to a b c d A B C D".split())
    data = {"subwords": None, "source_vocabulary": vocabulary, "target_vocabulary": vocabulary}
    data |= {"source_sequence_controls": {"start": True, "end": True}}
    data |= {"source_prefix": "go", "target_prefix": "to"}
    sections = {
        "data": data | {"train_alignments": f"{folder}/train.align"},
        "model": {"type": "TransformerModern", "position_encoding": "opennmt", "num_units": 32},
        "params": GUIDED | {"dropout": 0, "replace_unknown_target": True, "beam_width": 2},
        "train": {"max_step": 200},
    }
    assert train(folder, folder, **sections) == 0
    write_lines(folder / "sources", SOURCES)
    write_lines(folder / "targets", TARGETS)
    return folder


def printed(run, capfd, verb, *flags, **keys):
    settings = [part for key, value in keys.items() for part in ("--set", f"{key}={value}")]
    inputs = "--checkpoint_path", f"{run}/run", "--features_file", f"{run}/sources"
    assert main([verb, *inputs, *flags, *settings]) == 0
    return [line.split(" ||| ") for line in capfd.readouterr().out.splitlines()]


def test_infer_replaces_unknown_words_and_prints_the_learned_links(run, capfd):
    keys = {"infer.with_alignments": "hard", "infer.with_scores": True, "infer.n_best": 2}
    lines = printed(run, capfd, "infer", **keys)
    links = ["1-0 2-1 3-2", "", "1-0 2-1 3-2", "1-0"]
    assert [line[1:] for line in lines[::2]] == list(map(list, zip(TARGETS, links, strict=True)))
    assert all(len(text.split()) == len(links.split()) for _, text, links in lines[1::2])
    unreplaced = nmt.load(run / "run").translate(SOURCES[:1], replace_unknown_target=False)
    assert unreplaced == ["B <unk> C"]


def soft(text):
    return np.array([row.split() for row in text.split(" ; ")], float)


def test_score_gives_the_soft_alignments_of_infer(run, capfd):
    inferred = printed(run, capfd, "infer", **{"infer.with_alignments": "soft"})
    flags = "--predictions_file", f"{run}/targets"
    scored = printed(run, capfd, "score", *flags, **{"score.with_alignments": "soft"})
    assert inferred[1] == scored[1][1:] == ["", ""]
    for line in (0, 2, 3):
        shares, words = soft(inferred[line][1]), len(SOURCES[line].split())
        np.testing.assert_allclose(shares, np.eye(words)[1:], atol=0.1)
        np.testing.assert_allclose(shares.sum(1), 1, atol=1e-5)
        np.testing.assert_allclose(soft(scored[line][2]), shares, atol=1e-5)


def exported(run, format):
    flags = "--checkpoint_path", f"{run}/run", "--output_dir", f"{run}/{format}"
    assert main(["export", *flags, "--format", format]) == 0
    assert nmt.load(run / format).translate(SOURCES) == TARGETS
    return str(run / format)


def test_ctranslate2_aligns_by_the_same_head(run, capfd):
    import ctranslate2

    translator = ctranslate2.Translator(exported(run, "ctranslate2"))
    source = ["go", *SOURCES[0].split()]
    (found,) = translator.translate_batch([source], [["to"]], return_attention=True)
    shares = np.array(found.attention[0])[1:, 1:]
    ours = soft(printed(run, capfd, "infer", **{"infer.with_alignments": "soft"})[0][1])
    np.testing.assert_allclose(shares / shares.sum(1, keepdims=True), ours, atol=1e-4)
    keys = {"details": True, "n_best": 2, "with_alignments": "soft"}
    served, own = (
        nmt.load(run / name).translate(SOURCES, **keys) for name in ("ctranslate2", "run")
    )
    pairs = zip(sum(served, []), sum(own, []), strict=True)
    same = [(found, wanted) for found, wanted in pairs if found.text == wanted.text]
    assert len(same) > len(SOURCES) + 1  # its beam may end with another second best
    for found, wanted in same:
        np.testing.assert_allclose(found.alignment, wanted.alignment, atol=1e-4)


@pytest.mark.slow
def test_a_saved_model_replaces_and_aligns_by_itself(run):
    import tensorflow as tf

    loaded = tf.saved_model.load(exported(run, "saved_model"))
    serve = loaded.signatures["serving_default"]
    tokens = [SOURCES[0].split(), ["c", "Oslo", "", ""]]
    outputs = serve(tokens=tf.constant(tokens), length=tf.constant([4, 2]))
    texts = [b" ".join(row).strip() for row in outputs["tokens"].numpy()[:, 0]]
    assert texts == [b"B Paris C", b"Oslo"]
    wanted = np.array([np.eye(4)[1:], np.eye(4)[1:] * [[1], [0], [0]]])
    np.testing.assert_allclose(outputs["alignment"][:, 0, :3], wanted, atol=0.1)
    empty = serve(tokens=tf.zeros([1, 0], tf.string), length=tf.constant([0]))
    assert empty["alignment"].shape[-1] == 0


def assert_guided_alike_in_any_micro_batch(plan_for, kind):
    params = SGD | {"guided_alignment_type": kind, "clip_gradients": None}

    def weights(rows, weight):
        plan = plan_for(params | {"guided_alignment_weight": weight})
        learner = Learner(plan, rows)
        learn(learner, next(plan.stream.updates(Cursor())))
        return flat_weights(learner)

    one = weights(1, 3)
    np.testing.assert_allclose(weights(3, 3), one, atol=1e-5, rtol=0)
    assert np.abs(weights(3, 1) - one).max() > 1e-3


@pytest.mark.parametrize(
    "kind, batch_type", [("ce", "tokens"), pytest.param("mse", "examples", marks=pytest.mark.slow)]
)
def test_any_micro_batch_gives_the_same_update(eager, tmp_path, kind, batch_type):
    write_linked(tmp_path, scrambled(60))
    size = {"batch_type": batch_type, "effective_batch_size": 256 if kind == "ce" else 30}

    assert_guided_alike_in_any_micro_batch(
        lambda keys: guided_plan(tmp_path, WORDS, keys, **size), kind
    )


def test_a_guided_run_resumes_exactly(tmp_path):
    write_linked(tmp_path, scrambled(60))
    data = WORDS | {"train_alignments": f"{tmp_path}/train.align"}

    def weights(name, *lengths):
        for steps in lengths:
            keys = {"data": data, "params": GUIDED, "train": {"max_step": steps}}
            assert train_eagerly(tmp_path / name, tmp_path, **keys) == 0
        return weights_of(tmp_path / name / "run/ckpt-3")

    np.testing.assert_equal(weights("resumed", 1, 3), weights("whole", 3))


SMALL_CORPUS_KEYS = {"augment": {"names": 0.5}, "subwords": {"case_marks": True}}


def test_own_links_and_names_give_the_same_update_in_any_micro_batch(eager, tmp_path, corpus):
    assert_guided_alike_in_any_micro_batch(
        lambda keys: plan_of(tmp_path, corpus, data=SMALL_CORPUS_KEYS, params=keys), "ce"
    )


def test_a_run_with_own_links_and_names_resumes_exactly_without_its_cache(tmp_path, corpus):
    def weights(name, *lengths):
        for steps in lengths:
            data = SMALL_CORPUS_KEYS | {"cache_dir": f"{tmp_path}/{name}-cache-{steps}"}
            keys = {"data": data, "params": GUIDED, "train": {"max_step": steps}}
            assert train_eagerly(tmp_path / name, corpus, **keys) == 0
        return weights_of(tmp_path / name / "run/ckpt-3")

    np.testing.assert_equal(weights("resumed", 1, 3), weights("whole", 3))


def test_a_translations_subwords_are_put_together_into_its_words(tmp_path, corpus):
    codec = plan_of(tmp_path, corpus).codec
    pieces = ["▁", "<0xC3>", "<0x9F>", "▁", "▁", "a", "n", "<0xE2>", "<0x80>", "<0xA8>", "d", "▁"]
    ids = list(map(codec.target.tokens().index, pieces))  # "ß  an", a line separator, and "d "
    bounds = output_bounds(ids, codec)
    words = [codec.target.decode(ids[start:stop]).strip() for start, stop in pairwise(bounds)]
    assert words == ["ß", "an", "d"] and bounds[:2] == [0, 3]
    assert output_bounds([], codec) == [0]
    attention = np.array([[0.1, 0.1, 0.2], [0.5, 0.5, 0], [0, 0.25, 0.75]])
    found = by_units(attention, [0, 2, 3, 3], [0, 2, 3])
    np.testing.assert_allclose(found, [[0.75, 0.25, 0], [0.25, 0.75, 0]])


def test_subwords_without_bytes_copy_the_text_of_an_unknown_piece(tmp_path, corpus):
    import sentencepiece

    options = {"model_prefix": tmp_path / "own", "vocab_size": 60, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(input=corpus / "train.en", **options)
    own = Subwords((tmp_path / "own.model").read_bytes())
    pretrained = Pieces(own.model, "own.model", [*own.tokens(), ">>de<<"], 1, 2, (), False)
    for tokenizer, line in ((own, "the 東京"), (pretrained, ">>de<< the 東京")):
        source, target = tokenizer.encode([line, "a 犬"])
        attention = np.eye(len(source))[[-1] * len(target)]
        tokens = with_unknowns_replaced(target, attention, line, Codec(tokenizer, tokenizer))
        assert tokenizer.decode(tokens) == "a 東京"
