import warnings

import pytest

from nmt.config.data import DataConfig
from nmt.corpus.languages import distance
from nmt.errors import UserError
from nmt.optim.options import ParameterError
from tests.corpus.formats import DE_EN, EN_DE, PAIRS, read, save, turned

pytestmark = pytest.mark.filterwarnings("ignore:.*taking this row for a header")


@pytest.fixture
def table(tmp_path):
    """Reads the four pairs under `top`. In `row`, s and t stand for the two sides."""

    def table(top, row="s|t", **keys):
        rows = ([{"s": s, "t": t}.get(cell, cell) for cell in row.split("|")] for s, t in PAIRS)
        lines = [*top.replace("|", "\t").splitlines(), *map("\t".join, rows)]
        return read(save(tmp_path / "a.tsv", "\n".join(lines)), **keys)

    return table


GERMAN = "de DE deu ger Ger de-DE de_AT deu_Latn German GERMAN Deutsch allemand text_de".split()
GERMAN += ["German (Germany)", "German (de-DE)", "Target (de)", "germanText", "de_DE.UTF-8"]


@pytest.mark.parametrize("name", GERMAN)
def test_a_language_is_found_in_any_usual_spelling(table, name):
    with warnings.catch_warnings(action="error"):
        assert table(f"{name}|en", "t|s", **EN_DE) == PAIRS
        assert table(f"id|English|German notes|{name}|fr", "1|s|x|t|y", **EN_DE) == PAIRS


@pytest.mark.parametrize(
    ("one", "same", "other"),
    [
        ("sw", "swh_Latn", "sv"),
        ("no", "nb-NO", "nn"),
        ("zh-TW", "Chinese (Traditional)", "zh-CN"),
        ("sr-Latn", "sr@latin", "sr"),
        ("pt-BR", "Brazilian Portuguese", "es"),
        ("yo", "Yorùbá", "ig"),
        ("he", "iw", "yi"),
        ("ca", "ca-valencia", "es-ES"),
        ("formal", "Formal", "informal"),
    ],
)
def test_spellings_of_one_language(one, same, other):
    assert distance(one, same) is not None and distance(one, other) is None


HEADERS = (
    "en|yor; fr|bbj; eng|lug; English|Ateso; French|Ghomala'; Anglais|Fon; Eng|Hau; src|tgt; 0|1; "
    "source_sentence|target_sentence; Input|Output; English sentence|Translation; "
    "sentence1|sentence2; sentence_eng_Latn|sentence_zul_Latn; Text|Translation; EN|Local"
).split("; ")


@pytest.mark.parametrize("header", HEADERS)
def test_a_header_is_skipped_with_no_language_set(table, header):
    source, target = header.split("|")
    with pytest.warns(UserWarning, match=f"{source!r} as the source and {target!r} as the target"):
        assert table(header) == PAIRS


FIRST_PAIRS = (
    "Yes|Ja; No|Nein; yes|ja; OK|OK; New|Neu; cat|Katze; English|Englisch; German|Deutsch; "
    "Germany|Deutschland; Name|Name; Start|Start; Source code|Quellcode; He|Er; Help|Hilfe; "
    "English is hard|Deutsch auch; Text|Text; Target|Zielscheibe; Source|Quelle; Output|Ausgabe"
).split("; ")


@pytest.mark.parametrize("first", FIRST_PAIRS)
def test_a_short_first_pair_is_no_header(table, first):
    for keys in ({}, EN_DE):
        assert table(first, **keys) == [tuple(first.split("|")), *PAIRS]


def test_only_a_title_may_stand_above_the_header(table):
    assert table("Export\nMade|today\n\nde|en", "t|s", **EN_DE) == PAIRS
    assert table("Made|today\nkey|de|en", "k|t|s", **EN_DE) == PAIRS
    assert table("a|b\nde|en", **EN_DE) == [("a", "b"), ("de", "en"), *PAIRS]


def test_which_column_wins(table):
    assert (
        table("Target|Source", "t|s") == table("Source (de)|Target (en)", "t|s", **EN_DE) == PAIRS
    )
    assert table("source|en|de", "web|s|t") == table("source|en|de", "web|s|t", **EN_DE) == PAIRS
    assert table("source_url|source|reference|target", "x|s|y|t") == PAIRS
    assert table("id|en|Indonesian", "7|s|t", source_language="en", target_language="id") == PAIRS
    assert table("en|id", source_language="id", target_language="en") == turned(PAIRS)
    assert table("de-AT|en|de", "x|s|t", **EN_DE) == table("|en|de", "1|s|t") == PAIRS
    assert table("en-GB|en-US", "t|s", source_language="en-US", target_language="en-GB") == PAIRS
    assert (
        table("casual|formal", "t|s", source_language="formal", target_language="casual") == PAIRS
    )
    assert table("Nr|Vorher|Nachher", "1|s|t") == table("", "0.93|s|t") == PAIRS


def test_columns_by_name_or_number(table):
    for columns in (["Before", "After"], ["before", 1], ["3", "1"]):
        assert table("After|Score|Before", "t|1|s", columns=columns) == PAIRS
    assert table("Title\nGerman|English", "t|s", columns=["en", "de"]) == PAIRS
    assert DataConfig(columns=["en", False]).columns == ("en", "no")
    with pytest.raises(ParameterError, match="^columns.0: expected a name, or a number from 1"):
        DataConfig.parse({"columns": [0, 1]})


def test_rows_may_name_their_languages(table):
    top = "source_lang|target_lang|source|target\nde|en|Ja.|Yes.\nen|fr|No.|Non."
    assert table(top, "en|de|s|t", **EN_DE) == [("Yes.", "Ja."), *PAIRS]
    with pytest.raises(UserError, match="has de to en, but .* has en to fr"):
        table(top, "en|de|s|t")


def test_the_header_of_a_joined_file_is_skipped_too(table):
    assert table("en|de\na|b\nen|de", **DE_EN) == turned([("a", "b"), *PAIRS])
    with pytest.raises(UserError, match=":3: the header comes again in another order"):
        table("en|de\na|b\nde|en", **DE_EN)


@pytest.mark.parametrize(
    ("top", "row", "keys", "message"),
    [
        ("en|de|fr", "s|t|x", {}, "not clear.*'en', 'de', 'fr'"),
        ("en|de-AT|de-CH", "s|t|t", EN_DE, "2 columns may be the target.*'de-AT', 'de-CH'"),
        ("id|de", "1|t", EN_DE, "not clear.*'id', 'de'"),
        ("Key|German", "k|t", EN_DE, "not clear.*'Key', 'German'"),
        ("en|fr", "s|t", EN_DE, "does not have en and de.*'en', 'fr'"),
        ("French|Ghomala'", "s|t", EN_DE, "does not have en and de"),
        ("source_en|target_fr", "s|t", EN_DE, "does not have en and de"),
        ("source|text|translation", "x|s|t", {}, "two columns may be the source"),
        ("German|Dt. Sprache", "s|t", EN_DE, "not clear whether this row is a header"),
        ("de|en", "t|s", EN_DE | {"columns": [1, 2]}, "columns goes against the language keys"),
        ("en|de", "s|t", {"columns": ["en", "Dutch"]}, "no column is 'Dutch'.*'en', 'de'"),
        ("A|B", "s|t", {"columns": ["A", "C"]}, "no header has .*'C'.*'A', 'B'"),
        ("en|de", "s|t", {"columns": ["en", 1]}, "one column would be both sides"),
        ("", "k|s|t", {}, "found 3 columns and no header.*'k', 'Save the file.'"),
    ],
)
def test_a_doubt_is_refused_with_what_the_file_has(table, top, row, keys, message):
    with pytest.raises(UserError, match=message):
        table(top, row, **keys)
