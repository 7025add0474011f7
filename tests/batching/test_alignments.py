"""From a file of links to the matrices of a batch."""

import gzip

import numpy as np
import pytest

from nmt.batching.updates import Cursor
from nmt.config.resolver import Reading, resolve, users_layers
from nmt.corpus.input_files import input_files
from nmt.errors import UserError
from nmt.tokens.units import Units
from tests.support import plan_of, write_lines

WORDS = {"subwords": None, "vocabulary_size": 999}
GUIDED = {"guided_alignment_type": "ce"}


def write_linked(folder, triples, name="train"):
    for ending, lines in zip(("en", "de", "align"), zip(*triples, strict=True), strict=True):
        write_lines(folder / f"{name}.{ending}", lines)


def guided_plan(folder, data=WORDS, params=GUIDED, **train):
    data = {"train_alignments": f"{folder}/train.align"} | data
    return plan_of(folder, folder, data=data, params=params, train={"max_epochs": 1} | train)


def scrambled(count, seed=0, longest=12):
    """Each target has some of its source's words, so that right links join equal words."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        source = random.permutation(90)[: random.integers(1, longest)]
        places = random.integers(0, len(source), random.integers(1, longest))
        links = " ".join(f"{place}-{number}" for number, place in enumerate(places))
        yield " ".join(map(str, source)), " ".join(map(str, source[places])), links


def test_links_follow_their_pair_through_dropping_mixing_and_packing(tmp_path):
    first = [*scrambled(150), ("", "1", ""), *scrambled(20), *scrambled(9, 1, 90)]
    write_linked(tmp_path, [*first, *scrambled(20, 2)])
    write_linked(tmp_path, scrambled(50, 3), "more")
    keys = {"train_features_file": "en", "train_labels_file": "de", "train_alignments": "align"}
    data = {key: [f"{tmp_path}/{n}.{end}" for n in ("train", "more")] for key, end in keys.items()}
    data |= WORDS | {"deduplicate": True, "hold_out": 10, "train_files_weights": [1, 2]}
    data |= {"source_sequence_controls": {"start": True, "end": True}}
    data |= {"source_prefix": "1 2", "target_prefix": "3"}
    plan = guided_plan(tmp_path, data, maximum_labels_length=70)
    assert len(plan.stream.mixture.corpora[0].stats.dropped) == 4
    with pytest.warns(UserWarning, match="data.train_alignments has no effect"):
        plain = guided_plan(tmp_path, data, {}, maximum_labels_length=70)
    assert plain.start == plan.start
    streams = plan.stream.updates(Cursor()), plain.stream.updates(Cursor())
    for update, unguided in zip(*streams, strict=True):
        rows = update.batch()
        np.testing.assert_equal(rows._replace(links=()), unguided.batch())
        np.testing.assert_equal(
            update.take(slice(-1, None)).batch().links.sum(), rows.links[-1].sum()
        )
        np.testing.assert_equal(next(rows.micro_batches(1)).links, rows.links[:1])
        wanted = rows.labels[:, :, None] == rows.source_ids[:, None]
        wanted &= rows.target_segments[:, :, None] == rows.source_segments[:, None]
        wanted &= (rows.target_positions[:, :, None] >= 1) & (rows.source_positions[:, None] >= 3)
        wanted &= rows.labels[:, :, None] != plan.codec.target.end_id
        assert wanted.any()
        np.testing.assert_array_equal(rows.links, wanted)


@pytest.fixture(scope="module")
def subwords(tmp_path_factory, corpus):
    codec = plan_of(tmp_path_factory.mktemp("subwords"), corpus).codec
    path = tmp_path_factory.mktemp("model") / "subwords.model"
    path.write_bytes(codec.source.model)
    return codec.source, {"subwords": {"vocab_size": None, "model": str(path)}}


def test_with_subwords_links_count_words(tmp_path, subwords):
    tokenizer, data = subwords
    write_linked(tmp_path, [("犬 the 猫猫", "ß€ the 犬", "2-0 0-2 1-2 0-2")])
    (update,) = guided_plan(tmp_path, data).stream.updates(Cursor())
    dog, the, cats, sign = map(len, tokenizer.encode(["犬", "the", "猫猫", "ß€"]))
    assert min(dog, cats, sign) > 1
    wanted = np.zeros_like(update.batch().links[0])
    wanted[:sign, dog + the : dog + the + cats] = 1 / cats
    wanted[sign + the : sign + the + dog, : dog + the] = [1 / dog] * dog + [1 / the] * the
    np.testing.assert_array_equal(update.batch().links[0], wanted)


@pytest.mark.parametrize("line", ["the  dog\t犬 \t sees", "a ▁ b▁c", "a\u00a0b c"])
def test_each_word_gets_its_own_tokens_whatever_the_spacing(subwords, line):
    tokenizer, words = subwords[0], [w for w in line.replace("\t", " ").split(" ") if w]
    (ids,) = tokenizer.encode([line])
    bounds = Units(tokenizer).bounds(line, ids)
    found = [tokenizer.decode(ids[a:b]).strip() for a, b in zip(bounds, bounds[1:], strict=False)]
    assert found == words
    assert Units(tokenizer).bounds(line, ids[:2]) == [min(bound, 2) for bound in bounds]


def test_a_pair_whose_words_aligners_count_in_two_ways_is_not_guided(tmp_path, subwords):
    write_linked(tmp_path, [("a b", "c", "1-0"), ("5\u00a0km far", "weit", "1-0")])
    with pytest.warns(UserWarning, match="1 of 2 pairs are trained on without their links"):
        (update,) = guided_plan(tmp_path, subwords[1], sample_buffer_size=0).stream.updates(
            Cursor()
        )
    rows = update.batch()
    assert set(rows.target_segments[rows.links.any(-1)]) == {1} and rows.target_segments.max() == 2


def test_links_between_words_are_noticed_where_tokens_are_counted(tmp_path):
    write_linked(tmp_path, [(f"ab {n}", "cd", "0-0 1-0") for n in range(60)])
    data = WORDS | {"source_tokenization": {"type": "CharacterTokenizer"}}
    with pytest.warns(UserWarning, match="its links seem to count words"):
        guided_plan(tmp_path, data)


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf1-0\t0-1 \r\n\r\n0-0\r\n\r\n\r\n",
        gzip.compress(b"0-1 1-0\n\n0-0"),
        "1-0 0-1\n\n0-0\n".encode("utf-16"),
    ],
)
def test_a_file_is_read_as_people_save_it_and_anew_once_edited(tmp_path, content):
    def links():
        (update,) = guided_plan(tmp_path, sample_buffer_size=0).stream.updates(Cursor())
        return np.argwhere(update.batch().links[0]).tolist()

    write_linked(tmp_path, [("a b", "c d", "0-0"), ("e", "f", ""), ("g", "h", "")])
    assert links() == [[0, 0]]
    (tmp_path / "train.align").write_bytes(content)
    assert links() == [[0, 1], [1, 0], [5, 3]]


@pytest.mark.parametrize(
    "lines, message",
    [
        (["0-0"], "align:2: fewer lines than"),
        (["0-0", "0-0", "", "0-0"], "align:4: more lines than"),
        (
            ["0-0", "1-1 2-2"],
            "align:2: the link 2-2 is past the end of the source, which has 2 tok",
        ),
        (["0-0 0-1", "0-0"], "align:1: the link 0-1 is past the end of the target"),
        (["0-0", "0-0 ||| -3.2"], r"align:2: expected links .* found '\|\|\|'"),
        (["0-0", "0--1"], "align:2: expected links"),
        (["", ""], "no pair that is trained on has a link"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line(tmp_path, lines, message):
    write_linked(tmp_path, [("a b", "c", ""), ("d e", "f g h", "")])
    write_lines(tmp_path / "train.align", lines)
    with pytest.raises(UserError, match=message):
        guided_plan(tmp_path)


@pytest.mark.parametrize(
    "data, message",
    [
        ({"augment": {"names": 0.1}}, "augment.names: changes the tokens"),
        ({"train_alignments": ["a", "b"]}, "a file for each of the 1 corpora"),
        (WORDS | {"train_alignments": "missing"}, "missing: No such file"),
        ({"subwords": {"sampling": 0.1}}, "sampling: changes the tokens"),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, data, message):
    write_linked(tmp_path, scrambled(3))
    with pytest.raises(UserError, match=message):
        guided_plan(tmp_path, data)


def test_the_keys_turn_off_as_before_and_the_file_is_found_under_data_dir(tmp_path):
    off = {"data.train_alignments": "", "params.guided_alignment_type": False}
    off |= {"infer.with_alignments": False, "score.with_alignments": 0}
    assert resolve(users_layers([], off)).config == resolve([]).config
    write_linked(tmp_path, scrambled(1))
    keys = {"data": {"train_file": "train.en", "train_alignments": "train.align"}}
    found = resolve(users_layers(keys), Reading(data_dir=str(tmp_path)))
    assert f"{tmp_path}/train.align" in input_files(found)
