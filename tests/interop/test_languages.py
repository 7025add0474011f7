"""Tags follow from the languages, for each family that has its own."""

import pytest

import nmt
from nmt.errors import UserError
from tests.interop.hub_models import PREFIXES, SOURCES
from tests.support import make_plan

TAGS = {
    "nllb": [["eng_Latn", "deu_Latn"], ["eng_Latn", "fra_Latn"]],
    "m2m100": [["__en__", "__de__"], ["__en__", "__fr__"]],
    "marian": [[">>de<<"], [">>fr<<"]],
    "mt5": [[">>German<<"], [">>fr-CA<<"]],  # it has none, so they are added
}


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
