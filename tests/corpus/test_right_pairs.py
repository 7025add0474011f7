"""Files as tools write them, in which not every entry is a right pair as it stands."""

import json
from datetime import datetime, time
from pathlib import Path

import pytest
import xlsxwriter

from nmt.cli import main
from nmt.corpus import pairs as pairs_module
from nmt.corpus.cleaning.numbers import Match, compare
from nmt.corpus.formats.aligned import read_aligned
from nmt.errors import UserError
from tests.corpus.formats import (
    EN_DE,
    PAIRS,
    delimited,
    json_lines,
    memory,
    parquet,
    read,
    save,
    text_of,
    workbook,
    xliff_1,
)
from tests.support import write_lines
from tools.demo_corpus import sentence_pairs

CASES = Path(__file__).parents[1] / "cases"
KETTLE = "Fill the kettle.", "Füllen Sie den Wasserkocher."


def pairs_and_rest(path):
    text = text_of(path, **EN_DE)
    return [pair[:2] for pair in text], text.left_out


@pytest.mark.parametrize(
    ("name", "rest"),
    [
        ("unconfirmed.sdlxliff", {"unconfirmed": 2, "rejected": 1}),
        ("unconfirmed.mqxliff", {"unconfirmed": 2}),
        ("weblate-fuzzy.csv", {"fuzzy": 1}),
    ],
)
def test_what_nobody_confirmed_is_counted_and_left_out(name, rest):
    assert pairs_and_rest(CASES / name) == ([KETTLE], rest)


@pytest.mark.parametrize(
    ("unit", "state", "qualifier", "reason"),
    [
        ("", "translated", "rejected-inaccurate", "rejected"),
        ("", "", "leveraged-mt", "fuzzy"),
        ("", "needs-review-l10n", "leveraged-tm", "fuzzy"),
        ("", "", "tm-suggestion", "fuzzy"),
        ("", "", "mt-suggestion", "fuzzy"),
        ("", "signed-off", "leveraged-tm", None),
        ("", "translated", "mt-suggestion", None),
        ('approved="yes"', "", "leveraged-mt", None),
        ('xmlns:q="MQXliff" q:status="Proofread"', "needs-review-l10n", "mt-suggestion", None),
        ('xmlns:q="MQXliff" q:status="Rejected"', "", "", "rejected"),
        ('xmlns:m="http://www.memsource.com/mxlf/2.0" m:confirmed="0"', "", "", "unconfirmed"),
    ],
)
def test_xliffs_states(tmp_path, unit, state, qualifier, reason):
    target = f'<target state="{state}" state-qualifier="{qualifier}">b</target>'
    body = f"<trans-unit {unit}><source>a</source>{target}</trans-unit>"
    found = pairs_and_rest(save(tmp_path / "a.xlf", xliff_1(body=body)))
    assert found == (([], {reason: 1}) if reason else ([("a", "b")], {}))


def test_a_fuzzy_column_counts_in_any_table(tmp_path):
    rows = [("source", "target", "fuzzy"), (*KETTLE, False), ("a", "b", True)]
    records = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    short = delimited([rows[0], KETTLE, rows[2]], "\t")
    for content in (workbook(Sheet=rows), json_lines(records), parquet(records), short):
        assert pairs_and_rest(save(tmp_path / "a", content)) == ([KETTLE], {"fuzzy": 1})


def test_new_readers_renew_the_cache_but_not_a_runs_digest(monkeypatch):
    before = text_of(CASES / "cells.xlsx")
    identity, fingerprint = before.identity, before.fingerprint
    monkeypatch.setattr(pairs_module, "_READERS_VERSION", 0)
    after = text_of(CASES / "cells.xlsx")
    assert after.identity != identity and after.fingerprint == fingerprint


@pytest.mark.parametrize("missing", [[150], [40, 400], [470], [100, 101, 102]])
@pytest.mark.parametrize("side", [0, 1])
def test_a_shift_that_blank_lines_hide_is_refused_with_its_line(tmp_path, missing, side):
    sides = [list(lines) for lines in zip(*sentence_pairs(500), strict=True)]
    kept = [line for number, line in enumerate(sides[side], 1) if number not in missing]
    sides[side] = kept + [""] * len(missing)
    paths = [write_lines(tmp_path / str(index), lines) for index, lines in enumerate(sides)]
    with pytest.raises(UserError, match=f"from about line .*; add what {paths[side]} la") as caught:
        list(read_aligned(*paths))
    assert abs(int(str(caught.value).split("about line ")[1].split(";")[0]) - missing[0]) <= 3


def test_last_lines_without_a_translation_are_no_shift(tmp_path):
    sources, targets = zip(*sentence_pairs(500), strict=True)
    paths = write_lines(tmp_path / "a", sources), write_lines(tmp_path / "b", [*targets[:-1], ""])
    with pytest.warns(UserWarning, match="Blank lines even them out"):
        assert len(list(read_aligned(*paths))) == 500


def test_clean_drops_only_the_wrong_japanese_number(tmp_path):
    keys = [f"train_file={CASES}/numbers-myriads.tsv", "source_language=en", "target_language=ja"]
    flags = [flag for key in keys for flag in ("--set", f"data.{key}")]
    assert main(["clean", *flags, "--output_dir", str(tmp_path)]) == 0
    dropped = map(json.loads, (tmp_path / "dropped.jsonl").read_text().splitlines())
    assert [(line["pair"], line["reason"]) for line in dropped] == [(7, "numbers")]


@pytest.mark.parametrize(
    ("source", "target", "agrees"),
    [
        ("135 million won", "1억 3500만 원", True),
        ("3,74 Millionen", "인구는 374만이다", True),
        ("In 1987", "천구백팔십칠 년에", True),
        ("It closes at 21:30", "오후 9시 30분에 닫는다", True),
        ("It closes at 21:30", "晚上九点半关门", True),
        ("2,305 people", "两千三百零五人", True),
        ("In 2008", "二〇〇八年", True),
        ("1.2 trillion", "一万两千亿", True),
        ("1.35亿", "1億3500万", True),
        ("12,345 yen", "１万２，３４５円", True),
        ("In 1987", "昭和62年に", True),
        ("20% off", "打8折", True),
        ("135 million yen", "2億4800万円", False),
        ("In 1987", "一九七八年に", False),
        ("1 ticket is 480 yen", "一枚730円", False),
        ("480 yen in all", "一緒に48円", False),
    ],
)
def test_east_asian_numbers(source, target, agrees):
    assert (compare(source, target) < Match.LARGE_ON_ONE) == agrees
    assert (compare(target, source) < Match.LARGE_ON_ONE) == agrees


def test_a_control_character_in_a_memory_is_a_space():
    pairs = read(CASES / "control-character.tmx", **EN_DE)
    assert len(pairs) == 3 and pairs[1] == ("Open the lid.", "Öffnen Sie den Deckel.")


@pytest.mark.parametrize("block", [2**18, 7])
def test_characters_that_xml_forbids(tmp_path, monkeypatch, block):
    monkeypatch.setattr("nmt.text._BLOCK_BYTES", block)
    written = "a&#11;b\x0bc&#x0;d&#xFFFE;&#60;&#xD83D;&#xDE00;&amp;#xB;"
    content = memory([("SOURCE", "b")]).replace("SOURCE", written)
    assert read(save(tmp_path / "a.tmx", content), **EN_DE) == [("a b c d <😀&#xB;", "b")]


def test_a_reference_in_cdata_is_text(tmp_path):
    content = memory([("SOURCE", "b")]).replace("SOURCE", "<![CDATA[&#xB;]]>")
    assert read(save(tmp_path / "a.tmx", content), **EN_DE) == [("&#xB;", "b")]


def test_a_cell_is_read_as_the_sheet_shows_it(tmp_path):
    assert read(CASES / "cells.xlsx", **EN_DE)[2] == ("50%", "50%")
    moment = datetime(2024, 3, 5, 14, 7)
    cases = [
        (0.125, "0%", "13%"),
        (0.075, "0.00%", "7.50%"),
        (2.675, "0.00", "2.68"),
        (1234.5, '"$"#,##0.00', "$1,234.50"),
        (-1234.5, r"#,##0.00\ [$€-407]", "-1,234.50 €"),
        (-5, "#,##0_);[Red](#,##0)", "(5)"),
        (7, "000", "007"),
        (0, "0", "0"),
        (1.5, "0.0#", "1.5"),
        (0.5, ".00", ".50"),
        (2500000, '0.0,," M"', "2.5 M"),
        (0.5, "# ?/?", "0.5"),
        (12, "@", "12"),
        (moment, "dd.mm.yyyy hh:mm", "05.03.2024 14:07"),
        (moment, r"[$-409]mmmm\ d\,\ yyyy;@", "March 5, 2024"),
        (moment, 'yyyy"年"m"月"d"日"', "2024年3月5日"),
        (moment, r"[$-407]d\.\ mmmm\ yyyy", "2024-03-05 14:07:00"),  # not "5. March 2024"
        (moment, r"[$-407]d\.m\.yy", "5.3.24"),
        (moment, '[$-411]ggge"年"m"月"', "2024-03-05 14:07:00"),
        (moment, r"[$-F800]dddd\,\ mmmm\ dd\,\ yyyy", "2024-03-05 14:07:00"),
        (time(0, 5, 9), "mm:ss", "05:09"),
        (datetime(2024, 3, 5), 14, "2024-03-05"),
        (time(21, 30), "h:mm AM/PM", "9:30 PM"),
    ]
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        sheet, price = book.add_worksheet(), book.add_format({"num_format": '"$"0'})
        sheet.write_row(0, 0, ["en", "de"])
        for row, (value, code, _) in enumerate(cases, 1):
            sheet.write_row(row, 0, [value, value], book.add_format({"num_format": code}))
    assert [source for source, _ in read(path, **EN_DE)] == [shown for *_, shown in cases]
    with xlsxwriter.Workbook(path) as book:  # a price is still no third text
        sheet, price = book.add_worksheet(), book.add_format({"num_format": '"$"0'})
        for row, pair in enumerate(PAIRS):
            sheet.write_row(row, 0, [*pair, row], price)
    assert read(path) == PAIRS


def test_a_stray_quote_is_refused_with_its_line(tmp_path):
    with pytest.raises(UserError, match="stray-quote.csv:3: a quote .* until line 7"):
        read(CASES / "stray-quote.csv", **EN_DE)
    for text in (
        'en;de\nYes;"Ja\nWell, no;Nein, 3"\n',
        'en, de\n"Yes, Ja\nA 3", Eine\n',
        'en,de\n"Yes,Ja\nNo,Nein\nUntranslated,\nStep 1,1. Schritt\nOr,Oder\nA 3",Eine\n',
    ):
        with pytest.raises(UserError, match="a.csv:2: a quote"):
            read(save(tmp_path / "a.csv", text), **EN_DE)


def test_a_cell_may_have_several_lines(tmp_path):
    rows = [("Dear Kim,\nwell, thanks", "Danke"), ("1,000 cups\nleft", "x"), ("a,b\nc,d",) * 2]
    rows.append(("Dear Kim,\nit is late, so\nfill the kettle,\nplease", "Bitte füllen"))
    rows.append(("Kim Lee, PhD\n1 Main St, Apt 2\nAustin, TX\nUSA", ""))
    path = save(tmp_path / "a.csv", delimited([("en", "de"), *rows]))
    assert read(path, **EN_DE) == [tuple(c.replace("\n", " ") for c in row) for row in rows]


@pytest.mark.parametrize("indent", [None, 2, "\t"])
def test_a_json_array_streams(tmp_path, monkeypatch, indent):
    monkeypatch.setattr("nmt.text._BLOCK_BYTES", 16)
    records = [{"translation": {"en": source, "de": target}} for source, target in PAIRS]
    assert read(save(tmp_path / "a.json", json.dumps(records, indent=indent)), **EN_DE) == PAIRS


@pytest.mark.parametrize("end", ["", ",\n7]", ',\n{"en": "c" "de": "d"}]', "\n] x"])
def test_a_broken_json_array_is_refused_with_its_line(tmp_path, end):
    path = save(tmp_path / "a.json", '[\n{"en": "a", "de": "b"}' + end)
    with pytest.raises(UserError, match=f"a.json:{3 if end else 2}: broken JSON"):
        read(path, **EN_DE)
