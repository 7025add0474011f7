"""BLEU and TER suit the target's script, however its language is spelled."""

import pytest

from nmt.corpus.pairs import Pair
from nmt.evaluation import bleu_tokenizers
from nmt.evaluation.scorers import Judge


@pytest.mark.parametrize(
    ("tokenizer", "spellings"),
    [
        ("ko-mecab", "ko kor_Hang ko_KR.eucKR Korean __ko__"),
        ("zh", "zho_Hant cmn_Hans cmn_Hani yue zh-CHT zh_TW.Big5"),
        ("ja-mecab", "jpn_Jpan jpn_Hira ja_JP.eucJP"),
        ("char", "shn_Mymr dzo_Tibt th_TH"),
        ("13a", "kor_Latn sr@latin pob"),
    ],
)
def test_any_spelling_gives_the_languages_tokenizer(tokenizer, spellings, monkeypatch):
    monkeypatch.setattr(bleu_tokenizers, "find_spec", lambda _: True)  # MeCab is optional
    found = {bleu_tokenizers.chosen_tokenizer(own, ["text"]) for own in spellings.split()}
    assert found == {tokenizer}


@pytest.mark.parametrize(
    ("language", "reference", "text", "expected"),
    [
        ("zho_Hans", "一只狗在公园里跑步吗", "一只猫在公园里跑步吗", 10),
        (None, "一只狗在公园里跑步吗", "一只猫在公园里跑步吗", 10),
        ("ja", "犬が公園", "猫が公園", 25),
        ("de", "Ein Hund rennt, oder?", "Ein Hund rennt oder?", 25),
    ],
)
def test_ter_counts_characters_only_in_chinese_and_japanese(language, reference, text, expected):
    scorer = Judge(language=language).sacrebleu("ter", [Pair("", reference)])
    assert scorer.corpus_score([text], [[reference]]).score == pytest.approx(expected)
