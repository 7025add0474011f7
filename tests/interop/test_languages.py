"""Tags follow from the languages, for each family that has its own."""

import json
import warnings
from dataclasses import replace
from pathlib import Path

import pytest

import nmt
from nmt.cli import main
from nmt.config.data import DataConfig
from nmt.corpus.languages import base_of
from nmt.errors import UserError
from nmt.interop.hub_files import CONFIG, read_json
from nmt.interop.hub_tokenizers import read_codec
from nmt.tokens.codec import TrainedDirection
from nmt.tokens.directions import tag_for, with_directions
from nmt.tokens.pieces import Pieces
from tests.interop.hub_models import PREFIXES, SOURCES
from tests.support import make_plan

TAGS = {
    "nllb": [["eng_Latn", "deu_Latn"], ["eng_Latn", "fra_Latn"]],
    "m2m100": [["__en__", "__de__"], ["__en__", "__fr__"]],
    "marian": [[">>de<<"], [">>fr<<"]],
    "mt5": [[">>German<<"], [">>fr-CA<<"]],  # it has none, so they are added
}
# The full lists: from `transformers` for NLLB and M2M100, and from the cards of Opus-MT's models.
LISTS = json.loads(Path(__file__).with_name("language_tags.json").read_text())
FORMS = {"nllb": "{}", "m2m100": "__{}__"}
MEANT = {
    "nllb": "fa:pes_Arab fa-IR:pes_Arab Persian:pes_Arab fa-AF:prs_Arab Dari:prs_Arab ko:kor_Hang "
    "ko_KR:kor_Hang ps:pbt_Arab qu:quy_Latn ff:fuv_Latn ar:arb_Arab ar-EG:arb_Arab ms:zsm_Latn "
    "no:nob_Latn Tagalog:tgl_Latn ku:kmr_Latn sq:als_Latn zh:zho_Hans zh_CN:zho_Hans "
    "zh_TW.Big5:zho_Hant zh-CHT:zho_Hant zh-rTW:zho_Hant zh-HK:zho_Hant zh-yue:yue_Hant "
    "pt_BR:por_Latn sat:sat_Beng tzm:tzm_Tfng crh:crh_Latn azb:azb_Arab ks@devanagari:kas_Deva",
    "m2m100": "nso:ns kor_Hang:ko pes_Arab:fa pbt:ps fuv:ff nb_NO:no fil:tl iw:he zh_CN:zh",
    "en-mul": "fa:pes ms:zsm_Latn sr:srp_Cyrl sr@latin:srp_Latn sr_RS.UTF-8@latin:srp_Latn "
    "sr@ijekavianlatin:srp_Latn tt_RU@iqtelif:tat_Latn uz@cyrillic:uzb_Cyrl ca@valencia:cat "
    "acm_Arab:acm ar:ara no:nob zh_TW:zho_Hant",
    "en-ROMANCE": "pt:pt pt-BR:pt_br pt-PT:pt_PT es-MX:es_MX es-419:es fr-CH:fr fr_FR@euro:fr_FR",
    "en-zh": "zh:cmn_Hans zh-CN:cmn_Hans zh_CN:cmn_Hans Mandarin:cmn_Hans zh-TW:cmn_Hant",
    "tc-big-en-pt": "pt-BR:pob pt_BR:pob pt:por pt-PT:por",
}


def chosen(model, language):
    tags = [FORMS.get(model, ">>{}<<").format(code) for code in LISTS[model].split()]
    return tag_for(language, tags, [language], "target").strip("><_")


@pytest.mark.parametrize("model", LISTS)
def test_a_language_gets_the_tag_that_means_it(model):
    meant = dict(pair.split(":") for pair in MEANT[model].split())
    assert {language: chosen(model, language) for language in meant} == meant
    for code in LISTS[model].split():
        assert chosen(model, code).lower() == code.lower()


def test_nllb_has_m2m100s_languages_but_breton_and_frisian():
    for code in set(LISTS["m2m100"].split()) - {"br", "fy"}:
        assert base_of(chosen("nllb", code)) == base_of(code)


@pytest.mark.parametrize(
    ("model", "language", "message"),
    [
        ("en-mul", "ff", "several tags for ff: >>fuc<< >>fuv<<; set data.target_prefix"),
        ("en-mul", "ota", "several tags for ota: >>ota_Arab<< >>ota_Latn<<;"),
        ("nllb", "sr@latin", "no tag for sr@latin, only srp_Cyrl;"),
        ("m2m100", "zh_TW", "no tag for zh_TW, only __zh__;"),
    ],
)
def test_a_doubtful_language_is_refused_with_the_choices(model, language, message):
    with pytest.raises(UserError, match=message):
        chosen(model, language)


def codec_in(folder):
    return read_codec(folder, read_json(folder / CONFIG))


def test_a_run_keeps_the_tags_that_it_was_tuned_with(hub_folder):
    codec = codec_in(hub_folder("nllb"))
    tags = [codec.source.tokens_to_ids([tag]) for tag in ("eng_Latn", "fra_Latn")]
    stored = replace(codec, directions=(TrainedDirection("en", "de", *tags),))
    data = DataConfig(source_language="en", target_language="de")
    assert list(with_directions(stored, [data], has_tags=False).prefixes) == tags


def test_a_piece_that_the_vocabulary_lacks_is_spelled_with_others(hub_folder):
    whole, line = codec_in(hub_folder("marian")).source, SOURCES[0]
    piece = max(whole.texts_of(line), key=len)
    lacking = replace(whole, vocabulary=[t.replace(piece, f"{piece}#") for t in whole.tokens()])
    (ids,) = lacking.encode([line])
    assert lacking.unknown_id not in ids and lacking.decode(ids) == line
    assert lacking.texts_of(line) == lacking.ids_to_tokens(ids)
    assert lacking.encode(["☃"])[0].count(lacking.unknown_id) == 1

    keys, files = lacking.store("source")
    assert Pieces.restore(keys, files.__getitem__).encode([line]) == [ids]
    del keys["respells"]  # as 0.4.0 stored it; its rows must stay as they were
    assert lacking.unknown_id in Pieces.restore(keys, files.__getitem__).encode([line])[0]


def plan_for(source, corpus, *languages):
    files = {"source_file": corpus / "val.en", "target_file": corpus / "val.de"}
    corpora = {str(n): files | {"target_language": code} for n, code in enumerate(languages)}
    data = {"corpora": corpora, "source_language": "en"}
    return make_plan({"data": data, "train": {"init_from": source}})


@pytest.mark.parametrize("family", TAGS)
def test_each_corpus_gets_the_models_own_tags(hub_folder, corpus, family):
    plan = plan_for(hub_folder(family), corpus, "German", "fr-CA")
    tokens = plan.codec.source.tokens()
    first, *_, last = plan.stream.mixture.pairs(0, 24).examples()
    for pair, tags in zip((first, last), TAGS[family], strict=True):
        assert [tokens[pair.source[0]], tokens[pair.target[1]]][: len(tags)] == tags


def test_a_language_without_a_tag_is_refused(hub_folder, corpus):
    with pytest.raises(UserError, match="no tag for Zulu, only deu_Latn.*update_vocab"):
        plan_for(hub_folder("nllb"), corpus, "de", "Zulu")


@pytest.mark.filterwarnings("ignore:data.source_prefix")
def test_a_pretrained_model_takes_languages_for_prefixes(hub_folder):
    model, lines = nmt.load(hub_folder("nllb")), SOURCES[:2]
    scores = [
        model.score(lines, lines, source_language="en", target_language=c) for c in ("de", "fr")
    ]
    assert scores[0] == model.score(lines, lines, **PREFIXES["nllb"]) != scores[1]


def test_an_export_records_the_languages_that_it_is_given(hub_folder, tmp_path, capsys):
    def warnings_of_export(source, output, language):
        flags = ["--checkpoint_path", str(source), "--output_dir", str(tmp_path / output)]
        flags += ["--source_language", "en", "--target_language", language]
        assert main(["export", "--format", "checkpoint", *flags]) == 0
        return [line for line in capsys.readouterr().err.splitlines() if "warning" in line]

    assert not warnings_of_export(hub_folder("mt5"), "de", "de")
    assert not warnings_of_export(tmp_path / "de", "same", "German")
    (warning,) = warnings_of_export(tmp_path / "de", "other", "fr")
    assert "target_language is de" in warning
    keys = {"target_language": "de", "maximum_decoding_length": 1}
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*it was trained to")
        nmt.load(tmp_path / "de").translate([""], **keys)
    with pytest.warns(UserWarning, match="does not record its languages"):
        nmt.load(hub_folder("mt5")).translate([""], **keys)
