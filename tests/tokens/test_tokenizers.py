import io

import pytest
import sentencepiece
from hypothesis import given
from hypothesis import strategies as st

from nmt.errors import UserError
from nmt.text import read_lines
from nmt.tokens import subwords
from nmt.tokens.storage import codec_identity, restore_codec, store_codec
from nmt.tokens.words import read_vocabulary
from tests.support import plan_of, write_lines


@pytest.fixture(scope="module")
def learned(corpus):
    return subwords.Subwords(subwords.learn_subwords(read_lines(corpus / "train.de"), 400))


ODD = st.sampled_from(
    ["m²", "ﬁ", "▁", "  ", "\t", "\u00a0", "<s>", "</s>", "<unk>", "<0x41>", "[red]", "Hund"]
)


@given(
    st.lists(ODD | st.text(st.characters(codec="utf-8", exclude_characters="\0\ufdd0"), max_size=4))
)
def test_learned_subwords_lose_nothing_and_keep_text_as_text(learned, parts):
    text = "x" + "".join(parts)
    (ids,) = learned.encode([text])
    assert learned.decode(ids) == text
    assert not {learned.end_id, *learned.never_output} & set(ids)


def test_learning_from_a_sample_repeats_and_reaches_the_end(monkeypatch):
    monkeypatch.setattr(subwords, "SAMPLE_SENTENCES", 50)
    sentences = [f"early {n}" for n in range(500)] + [f"zuletzt {n}" for n in range(500)]
    model = subwords.learn_subwords(sentences, 320)
    assert model == subwords.learn_subwords(sentences, 320)
    assert {"▁early", "▁zuletzt"} <= set(subwords.Subwords(model).tokens())


def test_a_size_that_the_corpus_cannot_fill_is_reduced(tmp_path, corpus):
    with pytest.warns(UserWarning, match="yields only"):
        plan = plan_of(tmp_path, corpus, data={"subwords": {"vocab_size": 30000}})
    assert 500 < plan.codec.target.size < 3000
    with pytest.raises(UserError, match=r"vocab_size.*need at least \d+"):
        plan_of(tmp_path, corpus, data={"subwords": {"vocab_size": 50}})


@pytest.fixture(scope="module")
def foreign_model(corpus):
    """With the library's defaults, and no start token."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        input=f"{corpus}/train.en,{corpus}/train.de",
        model_writer=model,
        vocab_size=150,
        bos_id=-1,
        character_coverage=1,
        minloglevel=2,
    )
    (corpus / "foreign.model").write_bytes(model.getvalue())
    return str(corpus / "foreign.model")


@pytest.mark.parametrize(
    "kind", ["given subwords", "spaces", "characters", "sentencepiece", "opennmt"]
)
def test_each_tokenization_reads_back_and_survives_storage(tmp_path, corpus, foreign_model, kind):
    tokenization = {
        "characters": {"type": "CharacterTokenizer"},
        "sentencepiece": {"type": "SentencePieceTokenizer", "params": {"model": foreign_model}},
        "opennmt": {"mode": "none", "sp_model_path": foreign_model, "joiner_annotate": True},
    }.get(kind, {})
    data = {
        "subwords": None,
        "source_tokenization": tokenization,
        "target_tokenization": tokenization,
    }
    if kind == "given subwords":
        data = {"subwords": {"model": foreign_model}}
    codec = plan_of(tmp_path, corpus, data=data).codec
    description, files = store_codec(codec)
    restored = restore_codec(description, files.__getitem__)
    lines = list(read_lines(corpus / "train.de"))[:20]
    assert codec_identity(restored) == codec_identity(codec)
    assert [restored.target.decode(ids) for ids in codec.target.encode(lines)] == lines
    assert codec.target.start_id < codec.target.size


def test_a_given_vocabulary_numbers_its_lines_and_adds_unk(tmp_path, corpus):
    path = write_lines(tmp_path / "vocab", ["<blank>", "<s>", "</s>", "dog", "the"])
    source = plan_of(
        tmp_path, corpus, data={"subwords": None, "source_vocabulary": path}
    ).codec.source
    assert source.size == 6
    assert source.encode(["the  dog barks </s> <blank>"]) == [[4, 3, 5, 5, 5]]


def test_a_built_vocabulary_keeps_special_looking_words(tmp_path):
    for language in ("en", "de"):
        write_lines(tmp_path / f"train.{language}", ["a </s> b <unk> \\<s>"])
    target = plan_of(
        tmp_path, tmp_path, data={"subwords": None, "vocabulary_size": 99}
    ).codec.target
    (ids,) = target.encode(["</s> <unk> \\<s>"])
    assert min(ids) > 2 and max(ids) < target.size - 1
    assert target.decode(ids) == "</s> <unk> \\<s>"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["<blank>", "<s>", "</s>", "a", "b", "a"], "vocab:6: 'a' is already on line 4"),
        (["<unk>\t0", "<s>\t0"], "vocab:1: a vocabulary starts with"),
        (["<blank>", "<s>", "</s>", "", "a"], "vocab:4: expected one token"),
    ],
)
def test_vocabulary_faults(tmp_path, lines, message):
    with pytest.raises(UserError, match=message):
        read_vocabulary(write_lines(tmp_path / "vocab", lines))


def test_a_wrong_tokenizer_option_is_named(tmp_path, corpus):
    with pytest.raises(UserError, match="no option joiner_anotate"):
        plan_of(
            tmp_path,
            corpus,
            data={"subwords": None, "source_tokenization": {"joiner_anotate": True}},
        )
