import csv
import gzip
import io
import lzma
import sys
import zipfile
from datetime import datetime
from itertools import islice

import polib
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from xopen import xopen

from nmt.errors import UserError
from tests.corpus.formats import (
    CASES,
    DE_EN,
    EN_DE,
    PAIRS,
    WRITERS,
    catalog,
    delimited,
    json_lines,
    memory,
    parquet,
    read,
    save,
    slow,
    text_of,
    turned,
    workbook,
    xliff_1,
    xliff_2,
    zipped,
)
from tests.corpus.test_reading import SAVED_AS

pytestmark = pytest.mark.filterwarnings("ignore:.*taking this row for a header")
FOUR_PAIRS = sorted(path for path in CASES.iterdir() if path.name != "two-scripts.tmx")
LEFT_OUT = {
    "messages.po": {"fuzzy": 1, "not translated": 1, "obsolete": 1},
    "version-1.2.xlf": {"not translated": 1},
}


def pairs_and_rest(path, **keys):
    text = text_of(path, **keys)
    return [pair[:2] for pair in text], text.left_out


@pytest.mark.parametrize("path", FOUR_PAIRS, ids=lambda path: path.name)
def test_each_case_gives_its_pairs_however_it_is_saved(path, tmp_path):
    assert pairs_and_rest(path, **EN_DE) == (PAIRS, LEFT_OUT.get(path.name, {}))
    text = path.read_text("utf-8-sig")
    for way, saved in SAVED_AS.items():
        assert read(save(tmp_path / path.name, saved(text)), **EN_DE) == PAIRS, way
    with xopen(tmp_path / f"{path.name}.zst", "w", threads=0) as file:
        file.write(text)
    assert read(tmp_path / f"{path.name}.zst", **EN_DE) == PAIRS
    assert read(save(tmp_path / "download", text), **EN_DE) == PAIRS
    assert read(save(tmp_path / "a.zip", zipped({f"a/{path.name}": text})), **EN_DE) == PAIRS


def test_a_variant_in_another_script_never_stands_in():
    def pairs(language):
        return read(CASES / "two-scripts.tmx", source_language="en", target_language=language)

    for simplified in ("zh-CN", "zh", "zho_Hans", "cmn", "Chinese (Simplified)"):
        assert pairs(simplified) == [
            ("Open the software.", "打开软件。"),
            ("Close the window.", ""),
        ]
    assert [pair[1] for pair in pairs("zh-HK")] == ["開啟軟體。", "關閉視窗。"]


def test_a_bare_code_takes_a_memorys_only_script(tmp_path):
    path = save(
        tmp_path / "a.tmx", (CASES / "two-scripts.tmx").read_bytes().replace(b"zh-CN", b"ja")
    )
    assert [pair[1] for pair in read(path, source_language="en", target_language="zh")] == [
        "開啟軟體。",
        "關閉視窗。",
    ]
    with pytest.raises(UserError, match="zh-TW"):
        read(path, source_language="en", target_language="zh-CN")


@pytest.mark.parametrize("ending", WRITERS)
def test_the_languages_set_the_direction(ending, tmp_path):
    path = save(tmp_path / f"a.{ending}", WRITERS[ending](PAIRS))
    assert read(path, **EN_DE) == PAIRS
    if ending != "zip":
        archive = save(tmp_path / "b.zip", zipped({path.name: path.read_bytes()}))
        assert read(archive, **EN_DE) == PAIRS
    assert read(path, source_language="German", target_language="eng_Latn") == turned(PAIRS)
    for source, target in (("en", "fr"), ("de", "fr"), ("fr", "de")):
        with pytest.raises(UserError, match="(?s)(?=.*de)(?=.*en).*data.source_language"):
            read(path, source_language=source, target_language=target)


WORDS = st.lists(st.text("aé😀,;|\"'<&\\#{[%", min_size=1, max_size=4), min_size=1, max_size=3)
SENTENCES = WORDS.map(lambda words: " ".join(words)).filter(lambda text: text[0] != "#")


@pytest.mark.parametrize("ending", ["tsv", "csv", "po", "tmx", *slow("jsonl", "xlf", "zip")])
@given(st.lists(st.tuples(SENTENCES, SENTENCES), min_size=1, max_size=5))
def test_any_text_comes_back(tmp_path_factory, ending, pairs):
    path = save(tmp_path_factory.getbasetemp() / f"any.{ending}", WRITERS[ending](pairs))
    assert read(path, **EN_DE) == pairs


@pytest.mark.parametrize("ending", [ending for ending in WRITERS if ending != "zip"])
def test_breaks_in_a_text_become_spaces(ending, tmp_path):
    broken = [("one\ntwo", "eins\tzwei"), ("a", "b \n\n c\n"), ("d\te", "f"), *PAIRS]
    pairs = read(save(tmp_path / f"a.{ending}", WRITERS[ending](broken)), **EN_DE)
    assert pairs == [("one two", "eins zwei"), ("a", "b c"), ("d e", "f"), *PAIRS]


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
@pytest.mark.parametrize("delimiter", ",;|\t")
def test_spreadsheets_in_any_dialect(delimiter, quoting, tmp_path):
    numbered = [(n, "", *pair, 0.5) for n, pair in enumerate(turned(PAIRS))]
    top = [("Export", "", "", "", ""), ("",) * 5, ("No.", "Notes", "Deutsch", "English", "Score")]
    text = delimited([*top, *numbered, ("",) * 5], delimiter, quoting=quoting)
    assert read(save(tmp_path / "a.csv", text), **EN_DE) == PAIRS
    if delimiter != "\t":
        assert read(save(tmp_path / "a.csv", f"sep={delimiter}\n{text}"), **EN_DE) == PAIRS
    assert read(save(tmp_path / "a.csv", delimited(PAIRS, delimiter, quoting=quoting))) == PAIRS


def test_quotes_in_a_tsv_file_are_text_unless_a_spreadsheet_wrote_them(tmp_path):
    speech = [('"I came.', '"Ich kam.'), ('I saw."', 'Ich sah."'), ('"Go', 'Los"'), ("a", '"b')]
    speech += [('c"', "d"), ('"Yes, sir."', '"Ja, Herr."'), ("Well, no.", "Nun, nein.")]
    assert read(save(tmp_path / "a", "".join(f"{s}\t{t}\n" for s, t in speech))) == speech
    excel = 'Go\tLos\n"Well, no."\t"Nun, nein."\n'
    assert read(save(tmp_path / "a", excel)) == [("Go", "Los"), ("Well, no.", "Nun, nein.")]


def test_workbooks(tmp_path):
    odd = [("a_x000D_\nb", "#N/A"), (1, 2.5), (True, datetime(2024, 1, 2))]
    first = [["Strings"], [], [None, "id", "English", "German"]]
    first += [[None, n, *pair] for n, pair in enumerate(PAIRS[:2] + odd)]
    sheets = {
        "Notes": [["Who", "When"], ["Kim", "today"]],
        "First": first,
        "Second": [("de", "en"), (), *turned(PAIRS[2:])],
        "French": [("en", "fr"), ("Yes", "Oui")],
        "hidden": [("en", "de"), ("old", "alt")],
        "Empty": [],
    }
    path = save(tmp_path / "a.xlsx", workbook(**sheets))
    with pytest.warns(UserWarning, match=r"leaving out the sheet .*\[(Notes|French)\]") as caught:
        pairs = read(path, **EN_DE)
    assert pairs == [*PAIRS[:2], ("a b", ""), ("1", "2.5"), ("TRUE", "2024-01-02"), *PAIRS[2:]]
    assert len(caught) == 2
    with pytest.raises(UserError, match="English to German, but .* de to en"), pytest.warns():
        read(path)
    assert read(save(path, workbook(Only=[(None, *pair) for pair in PAIRS], Empty=[]))) == PAIRS


def test_a_workbook_as_excel_stores_it(tmp_path):
    """Its text is in a shared table, some in runs of bold, and a formula has its last value."""
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("A1:B1", "Strings")
        for index, cells in enumerate([("German", "English"), *turned(PAIRS * 2)], 2):
            sheet.write_row(index, 0, cells)
        sheet.write_rich_string("B4", "Save ", book.add_format({"bold": True}), "the", " file.")
        sheet.write_formula("B8", "=B4", value="Save the file.")
        sheet.write_row("A12", ["a\r\nb", "_x0041_"])
    assert read(tmp_path / "a.xlsx", **EN_DE) == [*PAIRS * 2, ("_x0041_", "a b")]


def with_member(book, name, change):
    with zipfile.ZipFile(io.BytesIO(book)) as archive:
        members = {own: archive.read(own) for own in archive.namelist()}
    assert change(members[name]) != members[name]
    return zipped(members | {name: change(members[name])})


def test_a_table_keeps_its_place_in_the_sheet(tmp_path):
    rows = [(), (), (None, None, "a", 1234567890123456), (None, None, "b", "=A1")]
    path = save(tmp_path / "a.xlsx", workbook(Sheet=rows))
    assert read(path, columns=[3, 4]) == [("a", "1234567890123456"), ("b", "")]
    save(path, workbook(Sheet=[(), (), (None, "One.", "Eins.", "Un.")]))
    with pytest.raises(UserError, match=r"\[Sheet\]:3: found 4 columns"):
        read(path)


def test_a_stray_cell_far_from_the_table_does_no_harm(tmp_path):
    rows = [("en", "de"), {"XFD": "x"}, *[()] * 9999, ("a", "b")]
    assert read(save(tmp_path / "a.xlsx", workbook(Sheet=rows)), **EN_DE) == [("", ""), ("a", "b")]


def test_an_entity_in_a_workbook_is_not_expanded(tmp_path):
    def declare(xml):
        return b'<!DOCTYPE a [<!ENTITY b "c">]>' + xml.replace(b">de<", b">&b;<")

    book = with_member(WRITERS["xlsx"](PAIRS), "xl/worksheets/sheet1.xml", declare)
    with pytest.raises(UserError, match="declares entities"):
        read(save(tmp_path / "a.xlsx", book), **EN_DE)


def test_a_sheet_that_understates_its_size_is_read_whole(tmp_path):
    sheet = "xl/worksheets/sheet1.xml"
    book = with_member(WRITERS["xlsx"](PAIRS), sheet, lambda xml: xml.replace(b"A1:B5", b"A1:B2"))
    assert read(save(tmp_path / "a.xlsx", book), **EN_DE) == PAIRS


@pytest.mark.parametrize("write", [json_lines, parquet])
def test_records(write, tmp_path):
    def pairs(make, **keys):
        return read(save(tmp_path / "a", write(make(*pair) for pair in PAIRS)), **keys)

    for keys in ({}, EN_DE, DE_EN):  # what `clean` writes
        assert pairs(lambda s, t: {"pair": 1, "source": s, "target": t}, **keys) == PAIRS
    assert pairs(lambda s, t: {"tgt": t, "src": s, "meta": {"source": "web"}}) == PAIRS
    assert pairs(lambda s, t: {"source": "web", "deu": t, "eng": s, "x": [1]}, **EN_DE) == PAIRS
    assert pairs(lambda s, t: {"a": {"b": s}, "c.d": t}, columns=["a.b", "c.d"]) == PAIRS
    assert pairs(lambda s, t: {"translation": {"de": t, "en": s}}, columns=["en", "de"]) == PAIRS
    with pytest.raises(UserError, match="not clear.*'translation.de', 'translation.en'"):
        pairs(lambda s, t: {"translation": {"de": t, "en": s}})
    assert pairs(lambda s, t: {"translation": t, "text": s, "id": "a1"}) == PAIRS
    with pytest.raises(UserError, match="not clear.*'uuid', 'de'"):
        pairs(lambda s, t: {"uuid": "a1", "de": t}, **EN_DE)
    gaps = [{"translation": {"en": "a", "de": None}}, {"translation": {"en": "b", "de": "c"}}]
    assert read(save(tmp_path / "a", write(gaps)), **EN_DE) == [("a", ""), ("b", "c")]


def test_numbers_do_not_choose_among_json_keys(tmp_path):
    kept = json_lines({"pair": 1, "source": s, "target": t} for s, t in PAIRS)
    with pytest.warns(UserWarning, match="JSON has no order"):
        assert read(save(tmp_path / "kept.jsonl", kept), columns=[3, 2]) == PAIRS


def test_columns_for_a_file_without_any_get_a_warning():
    with pytest.warns(UserWarning, match="data.columns has no effect on .*messages.po"):
        assert read(CASES / "messages.po", columns=[2, 1]) == PAIRS


def test_parquet_without_its_library(tmp_path, monkeypatch):
    path = save(tmp_path / "a.parquet", WRITERS["parquet"](PAIRS))
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(UserError, match="pip install pyarrow"):
        read(path, **EN_DE)


PLURAL = 'msgid "%d file"\nmsgid_plural "%d files"\n'


@pytest.mark.parametrize(
    ("rule", "forms", "expected"),
    [
        ("n != 1", 2, [("%d file", "0"), ("%d files", "1")]),
        ("0", 1, [("%d files", "0")]),
        ("n==0 ? 0 : n==1 ? 1 : n==2 ? 2 : 3", 4, [("%d file", "1"), ("%d files", "3")]),
        ("EXPRESSION", 2, [("%d file", "0"), ("%d files", "1")]),
    ],
)
def test_plurals_follow_the_catalogs_rule(rule, forms, expected, tmp_path):
    header = f'msgid ""\nmsgstr "Plural-Forms: nplurals={forms}; plural={rule};\\n"\n'
    entry = PLURAL + "".join(f'msgstr[{n}] "{n}"\n' for n in range(forms))
    assert read(save(tmp_path / "a.po", header + entry)) == expected


def test_catalogs_are_cut_between_entries(tmp_path, monkeypatch):
    entries = (
        '# note\n#: a.c:1\nmsgctxt "menu"\nmsgid ""\n"Op"\n"en"\nmsgstr "Öff\u2028nen"\n'
        '#, c-format, fuzzy\n#| msgid "x"\nmsgid "a"\nmsgstr "b"\n'
        f'{PLURAL}msgstr[0] "eine"\nmsgstr[1] ""\n'
        '#, fuzzy\n#~| msgid "y"\n#~ msgid "c"\n#~ msgstr ""\n#~ "d"\n'
        'msgid "translator-credits"\nmsgstr "Kim"\nmsgid "Last"\nmsgstr "Letzte"\n#:\n'
    )
    pairs = [("Open", "Öff nen"), ("%d file", "eine"), ("Last", "Letzte")]
    rest = dict.fromkeys(["fuzzy", "not translated", "obsolete", "translators' credits"], 3)
    for size in (0, 100, 10**5):
        monkeypatch.setattr("nmt.corpus.formats.po._BATCH_CHARACTERS", size)
        assert pairs_and_rest(save(tmp_path / "a.po", entries * 3)) == (pairs * 3, rest)


def test_a_declared_encoding_is_followed(tmp_path):
    po = (CASES / "messages.po").read_text().replace("UTF-8", "ISO-8859-1")
    tmx = (CASES / "line-break.tmx").read_text().replace("UTF-8", "windows-1252")
    for text in (po, tmx):
        for encoding in ("latin-1", "utf-8-sig", "utf-16"):  # a BOM outranks the declaration
            assert read(save(tmp_path / "a", text.encode(encoding)), **EN_DE) == PAIRS


def test_units_keep_what_they_inherit_while_earlier_ones_are_freed(tmp_path, monkeypatch):
    monkeypatch.setattr("nmt.text._BLOCK_BYTES", 50)
    units = "<trans-unit><source>a <g>b</g> c</source> <target>d</target></trans-unit>" * 3
    body = f'<group translate="no"><group>{units}</group>{units}</group>{units}'
    path = save(tmp_path / "a.xlf", xliff_1(body=body))
    assert pairs_and_rest(path, **EN_DE) == ([("a b c", "d")] * 3, {"not translated": 6})


def test_xliff_1(tmp_path):
    body = """
    <trans-unit><source>Press<x ctype="lb"/><g>OK</g><x/>, <bpt>&lt;b></bpt>now</source>
      <target state="needs-review-translation">Jetzt<ph>&lt;br/></ph>OK</target><note>no</note>
      <alt-trans><source>other</source><target>anders</target></alt-trans></trans-unit>
    <trans-unit><source>Suggested</source><alt-trans><target>x</target></alt-trans></trans-unit>
    <group translate="no"><trans-unit><source>ID</source><target>ID</target></trans-unit></group>
    <trans-unit><source>a</source>
      <target state="needs-review-translation" state-qualifier="fuzzy-match">b</target></trans-unit>
    <trans-unit><source>One. Two. Three.</source><seg-source><mrk mtype="seg" mid="1">One.</mrk>
      <mrk mtype="seg" mid="2">Two.</mrk><mrk mtype="seg" mid="3">Three.</mrk></seg-source>
      <target><mrk mtype="seg" mid="2">Zwei.</mrk><mrk mtype="seg" mid="1">Eins.</mrk></target>
    </trans-unit>"""
    french = xliff_1([("Yes", "Oui")], "fr").removeprefix('<xliff version="1.2">')
    path = save(tmp_path / "a.sdlxliff", xliff_1(body=body).replace("</xliff>", french))
    assert pairs_and_rest(path, **EN_DE) == (
        [("Press OK, now", "Jetzt OK"), ("One.", "Eins."), ("Two.", "Zwei.")],
        {"not translated": 3, "fuzzy": 1, "in other languages": 1},
    )
    with pytest.raises(UserError, match="has en to de, but .* has en to fr"):
        read(path)


def test_xliff_2(tmp_path):
    body = """<unit xmlns:m="urn:matches" xmlns:x="urn:core">
      <m:matches><m:match><source>x</source><target>y</target></m:match></m:matches>
      <originalData><data id="d">&lt;br/></data></originalData>
      <segment><source>a<ph dataRef="d"/><pc>b</pc></source>
        <target>c<ph subType="xlf:lb"/>d<sc/>e</target></segment>
      <ignorable><source> </source></ignorable>
      <segment state="initial"><source>f</source><target>f</target></segment>
      <x:segment><x:source>g</x:source><x:target><![CDATA[<h>]]></x:target></x:segment></unit>"""
    path = save(tmp_path / "a.xlf", xliff_2(body=body))
    assert pairs_and_rest(path) == ([("a b", "c de"), ("g", "<h>")], {"not translated": 1})


OTHER_KINDS = {
    r"binary \(pdf": b"%PDF-1.7\n%\xe2\xe3\n",
    r"binary \(png": b"\x89PNG\r\n\x1a\n" + bytes(20),
    "old Office.*XLSX": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600),
    r"binary \(docx": zipped({"[Content_Types].xml": "<a/>", "word/document.xml": "<a/>"}),
    r"binary \(sqlite": b"SQLite format 3\0" + bytes(20),
    "tar.*unpack": gzip.compress(b"a".ljust(257, b"\0") + b"ustar" + bytes(250)),
    "gettext MO.*PO": polib.pofile(catalog(PAIRS)).to_binary(),
    "compressed Parquet.*unpack": gzip.compress(WRITERS["parquet"](PAIRS)),
    "HTML whose root is <html>": "<!DOCTYPE html>\n<html><body>Not found</body></html>",
    "XML .*<resources>": '<?xml version="1.0"?>\n<!-- <tmx> -->\n<resources/>',
    "XML .*<TS>": "<TS>\n\t<context/></TS>",
    "one JSON document.*jq": '{\n\t"rows": [{"en": "a", "de": "b"}]\n}',
    "a Git LFS pointer": "version https://git-lfs.github.com/spec/v1\noid sha256:1\n",
    "a subtitle file": "1\n00:00:01,000 --> 00:00:02,000\nHello\n",
    "plain text.*train_features_file": "Well, hello.\nGood, thanks.\n",
}


@pytest.mark.parametrize("kind", OTHER_KINDS)
def test_another_kind_of_file_is_refused_as_what_it_is(kind, tmp_path):
    with pytest.raises(UserError, match=f"a.tsv: this is .*{kind}"):
        read(save(tmp_path / "a.tsv", OTHER_KINDS[kind]), **EN_DE)


@pytest.mark.parametrize(
    "start", ["<b>Bold</b>", "{0} files", '{"a"}', "[1]", "BMW", "# 1", "PAR1"]
)
def test_a_sentence_is_not_taken_for_the_start_of_another_format(start, tmp_path):
    assert read(save(tmp_path / "a", f"{start}\tx\na\tb\n")) == [(start, "x"), ("a", "b")]


FAULTS = [
    ("a.csv", 'en,de\na,b\n"c,d\ne,f\n', ":3: broken CSV"),
    ("a.csv", "en,de\na,b\nWell, no,Nein\n", ":3: found 3 columns; remove the stray comma"),
    ("a.csv", 'en;de\n"a\nb";c\nd\n', ":4: expected 2 columns separated by semicolons"),
    ("a.csv", "en,de\nSize,Größe\n".encode("cp1252"), ":2: this is not UTF-8 text.*CSV UTF-8"),
    ("a.jsonl", '{"en": "a", "de": "b"}\n\n{"en": "c', ":3: broken JSON"),
    ("a.jsonl", '{"en": "a", "de": "b"}\n' + "[" * 9999, ":2: broken JSON"),
    ("a.jsonl", '{"en": "a", "de": "b"}\n{"en": "a", "de": ["b"]}', ":2: 'de' is a list"),
    ("a.jsonl", '{"en": "a", "de": "\\ud83d"}', r":1: U\+D83D is not a character"),
    ("a.po", 'msgid "a"\nmsgstr "b"\n\nmsgid "c"\nmsgstr "cut sho', ":5: broken PO"),
    ("a.po", 'msgid "a"\nmsgstr "b"\nmsgfoo "c"\n', ":3: broken PO"),
    ("a.xlf", xliff_1(PAIRS)[:-30], ":4: broken XML"),
    ("a.xlf", xliff_1(body="\n<m:note/>"), ":2: broken XML .*prefix m"),
    ("a.tmx", '<?xml version="1.0" encoding="rot13"?><tmx/>', ": its encoding, rot13, is unknown"),
    ("a.xlsx", WRITERS["xlsx"](PAIRS)[:-30], ": the zip data is damaged"),
    ("a.parquet", WRITERS["parquet"](PAIRS)[:-30], ": the Parquet data is damaged"),
]


@pytest.mark.parametrize(("name", "content", "message"), FAULTS, ids=[f[2] for f in FAULTS])
def test_faults_name_their_place(name, content, message, tmp_path):
    with pytest.raises(UserError, match=name + message):
        read(save(tmp_path / name, content), **EN_DE)


@pytest.mark.parametrize("way", ["gz", "zip", *slow("bz2", "xz", "zst")])
def test_what_expands_too_much_is_refused(way, tmp_path, monkeypatch):
    monkeypatch.setattr("nmt.compression.FREE_BYTES", 2_000_000)
    path, line = tmp_path / f"a.tsv.{way}", b"a" * 998 + b"\tb\n"

    def count_pairs(lines):
        if way == "zip":
            save(path, zipped({"a.tsv": line * lines}))
        else:
            with xopen(path, "wb", compresslevel=9 if way == "gz" else 1, threads=0) as file:
                file.write(line * lines)
        return len(read(path))

    assert count_pairs(300) == 300
    with pytest.raises(UserError, match="expands to over 200 times its size"):
        count_pairs(2400)


def test_other_ways_to_expand_are_refused(tmp_path, monkeypatch):
    comment = "<!--" + "x" * 5_000_000 + "-->"
    sheet, book = "xl/worksheets/sheet1.xml", WRITERS["xlsx"](PAIRS)
    too_long = "a unit has over 4,000,000 characters"
    for content, message in (
        (lzma.compress(memory(PAIRS).replace("<seg>", comment, 1).encode(), preset=0), too_long),
        (xliff_1(body="<trans-unit><source>" + f"<g>{'x' * 999}</g>" * 5000), too_long),
        (xliff_1(body="<group>" * 200 + "</group>" * 200), "nested deeper than 100"),
        ('msgid ""\n' + f'"{"x" * 999}"\n' * 5000, ":3994: over 4,000,000 characters"),
    ):
        with pytest.raises(UserError, match=message):
            read(save(tmp_path / "a", content), **EN_DE)
    attached = xliff_1(PAIRS).replace("<body>", f"<skl>{'x' * 11_000_000}</skl><body>")
    assert read(save(tmp_path / "a", attached)) == PAIRS
    monkeypatch.setattr("nmt.compression.FREE_BYTES", 1_000_000)
    with pytest.raises(UserError, match="expands to over 200 times"):
        read(save(tmp_path / "a", parquet([{"en": "x" * 999, "de": "y"}] * 5000)), **EN_DE)
    with pytest.raises(UserError, match="expands to over 200 times"):
        read(save(tmp_path / "a", with_member(book, sheet, lambda xml: xml + comment.encode())))


@pytest.mark.parametrize("ending", ["tsv", "csv", "jsonl", "po", "tmx", "xlf", "xliff"])
def test_pairs_come_before_the_end_of_the_file_is_read(ending, tmp_path):
    pair = ("word " * 20 + "one", "Wort " * 20 + "eins")
    content = WRITERS[ending]([pair] * 3000).encode() + b"\xff"
    pairs = iter(text_of(save(tmp_path / f"a.{ending}", content), **EN_DE))
    assert [own[:2] for own in islice(pairs, 2)] == [pair] * 2
    with pytest.raises(UserError, match="not UTF-8"):
        list(pairs)
