import bz2
import gzip
import lzma
import os
import pty
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from xopen import xopen

from nmt.config.corpora import TextFiles
from nmt.config.data import DataConfig
from nmt.corpus.pairs import ParallelText
from nmt.errors import UserError
from nmt.text import read_line_blocks, read_lines

SOURCE, TARGET = "one\nm² café\nthree\n", "eins\nzwei\ndrei\n"
PAIRS = [("one", "eins"), ("m² café", "zwei"), ("three", "drei")]
SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "no final newline": lambda text: text[:-1].encode(),
    "blank lines at the end": lambda text: (text + "\n \n\r\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "gzip": lambda text: gzip.compress(text.encode("utf-8-sig")),
    "joined gzips": lambda text: b"".join(gzip.compress(p.encode()) for p in (text[:2], text[2:])),
    "bzip2": lambda text: bz2.compress(text.encode("utf-16")),
    "xz": lambda text: lzma.compress(text.encode(), preset=0),
}


@pytest.fixture
def read(tmp_path):
    def read(*contents, weights=None, **keys):
        paths = [tmp_path / f"mon données {number}.txt" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if weights:
            (tmp_path / "weights").write_text(weights)
        files = TextFiles(tuple(map(str, paths)), weights and str(tmp_path / "weights"))
        return [pair if weights else pair[:2] for pair in ParallelText(files, DataConfig(**keys))]

    return read


def tmx(*units, head=""):
    body = "\n".join(
        "<tu>"
        + "".join(f'<tuv xml:lang="{code}"><seg>{text}</seg></tuv>' for code, text in unit.items())
        + "</tu>"
        for unit in units
    )
    declaration = '<?xml version="1.0" encoding="UTF-8"?>'
    return f"{declaration}\n{head}<tmx><header/><body>\n{body}\n</body></tmx>\n"


LANGUAGES = {"source_language": "en", "target_language": "de"}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_result(read, save):
    assert read(save(SOURCE), TARGET) == read(SOURCE, save(TARGET)) == PAIRS
    assert read(save("".join(f"{source}\t{target}\n" for source, target in PAIRS))) == PAIRS
    assert read(save(tmx(*({"en": s, "de": t} for s, t in PAIRS))), **LANGUAGES) == PAIRS


SENTENCES = st.text("ab é😀\r\f\v\x85\u2028\u2029\x1c<s>[/]", max_size=12).map(
    lambda text: f"x{text}y"
)


@given(st.lists(st.tuples(SENTENCES, SENTENCES), min_size=2), st.sampled_from(list(SAVED_AS)))
def test_only_a_line_feed_ends_a_line(tmp_path_factory, pairs, way):
    paths = [tmp_path_factory.getbasetemp() / side for side in ("source", "target")]
    for path, side in zip(paths, zip(*pairs, strict=True), strict=True):
        path.write_bytes(SAVED_AS[way]("".join(f"{line}\n" for line in side)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nmt.text._BLOCK_BYTES", 7)  # so that blocks end inside characters and CRLFs
        assert [
            pair[:2] for pair in ParallelText(TextFiles(tuple(map(str, paths))), DataConfig())
        ] == pairs


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ((SOURCE, TARGET + "vier\n"), "has 3 lines and .* has 4"),
        ((SOURCE + "\n\n", TARGET + "vier\n"), "has 3 lines and .* has 4"),
        ((SOURCE.replace("\n", "\r"), TARGET), r"0.txt:1: lines end in a lone CR"),
        ((SOURCE.encode("latin-1"), TARGET), r"0.txt:2: this is not UTF-8 text; save it as UTF-8"),
        ((SOURCE, TARGET.encode("utf-16-le")), r"1.txt:1: this is not UTF-8 text"),
        ((SOURCE.encode() + b"\xc3", TARGET), r"0.txt:4: this is not UTF-8 text"),
        ((SOURCE.encode("utf-16")[:-1], TARGET), r"0.txt:3: this is not UTF-16 text"),
        ((SOURCE.replace("\n", "\r") + "\n", TARGET), r"0.txt:1: lines end in a lone CR"),
        ((gzip.compress(SOURCE.encode())[:-9], TARGET), "gzip data is damaged"),
        ((gzip.compress(b"")[:10] + b"\xff" * 20, TARGET), "gzip data is damaged"),
        ((gzip.compress(SOURCE.encode())[:-8] + bytes(8), TARGET), "gzip data is damaged"),
        ((bz2.compress(SOURCE.encode())[:12] + bytes(40), TARGET), "bzip2.* data is damaged"),
        ((lzma.compress(SOURCE.encode())[:-9], TARGET), "xz.* data is damaged"),
        ((b"\x28\xb5\x2f\xfd" + b"\xff" * 20, TARGET), "zstd.* data is damaged"),
        ((SOURCE, "eins\nzw\0ei\n"), r"1.txt:2: this is not UTF-8 text"),
        ((b"PK\x03\x04\x14\x00", TARGET), "0.txt:1: this is not UTF-8 text"),
        (("a\n" + "x" * 1_100_000 + "\n", "b\nc\n"), r"0.txt:2: the line has over 1,000,000"),
        (("a\tb\nno tab\n",), r"0.txt:2: expected 2 columns"),
        (("a\tb\tc\n",), r"0.txt:1: found 3 columns.*data.columns"),
        ((tmx({"en": "a", "fr": "b"}),), r"no unit has both en and de.*\(en, fr\)"),
        ((tmx({"en": "a & b"}),), r"0.txt:3: broken XML"),
        ((tmx({"en": "&x;"}, head='<!DOCTYPE tmx [<!ENTITY x SYSTEM "other.txt">]>'),), "entities"),
        ((tmx({"en": "&nbsp;"}, head='<!DOCTYPE tmx SYSTEM "tmx14.dtd">'),), ":3: .*'nbsp'"),
        ((tmx({"en": "&nbsp;"}),), ":3: broken XML.*'nbsp'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_name_the_file_the_line_and_the_cause(read, contents, message):
    with pytest.raises(UserError, match=message):
        read(*contents, **LANGUAGES)


def test_a_dtd_that_a_file_names_is_not_read(read, tmp_path):
    (tmp_path / "tmx14.dtd").write_text("<!BROKEN")
    head = f'<!DOCTYPE tmx SYSTEM "{tmp_path}/tmx14.dtd">'
    assert read(tmx({"en": "a", "de": "b"}, head=head), **LANGUAGES) == [("a", "b")]


def test_a_missing_file_says_where_it_was_looked_for():
    with pytest.raises(UserError, match="absent.txt: No such file.*relative to"):
        list(read_lines("absent.txt"))


def test_content_shows_the_compression_whatever_the_name(tmp_path):
    (tmp_path / "plain.gz").write_text("one\n")
    with xopen(tmp_path / "zstd.gz", "w", format="zst", threads=0) as file:
        file.write("one\n")
    assert [list(read_lines(path)) for path in tmp_path.iterdir()] == [["one"]] * 2


@pytest.mark.parametrize("connect", [os.pipe, lambda: pty.openpty()[::-1]], ids=["piped", "typed"])
def test_standard_input_is_answered_line_by_line(connect, monkeypatch):
    ours, theirs = connect()
    with open(ours) as stdin, ThreadPoolExecutor(1) as reader, open(theirs, "wb", 0) as user:
        monkeypatch.setattr("sys.stdin", stdin)
        blocks = read_line_blocks("-")
        for line in ("a", "", "m² café"):  # the first is shorter than any BOM or magic number
            user.write(f"{line}\n".encode())
            assert reader.submit(next, blocks).result(60) == [line]
        user.write(b"\x04") if user.isatty() else user.close()
        assert reader.submit(list, blocks).result(60) == []


def test_empty_sides_keep_their_place(read):
    with pytest.warns(UserWarning, match="has 3 lines and .* has 4.*a line is missing"):
        pairs = read("a\n\nc\n\n", "x\n\n\nw\n")
    assert pairs == [("a", "x"), ("", ""), ("c", ""), ("", "w")]
    assert read("a\t\n\tb\n") == [("a", ""), ("", "b")]


def test_spreadsheet_exports(read):
    with pytest.warns(UserWarning, match="header"):
        pairs = read('id\ten\tde\n1\t"Say ""hi"""\t"Hallo"\t\n', columns=[2, 3])
    assert pairs == [('Say "hi"', '"Hallo"')]
    assert read('"one"\t"eins"\n"a ""b"""\t"c"\n') == [("one", "eins"), ('a "b"', "c")]
    assert read('"Go"\t"Los"\nHe said\tEr sagte\n')[0] == ('"Go"', '"Los"')
    for header in ("EN\tDE", "en-us\tde-DE", "Source\tTarget"):
        with pytest.warns(UserWarning, match="header"):
            assert read(f"{header}\na\tb\n") == [("a", "b")]
    assert read("no\tja\n") == [("no", "ja")]


def test_translation_memories(read):
    tagged = 'Press <bpt i="1">&lt;b&gt;</bpt>OK<ept i="1">&lt;/b&gt;</ept>\n '
    tagged += "<hi>now</hi><ph>{1}</ph> &amp; go"
    units = (
        {"fr": "x", "DE_de": "Los", "EN-GB": tagged},
        {"en-US": "a", "en": "b", "de": "c"},
        {"en": "d"},
    )
    text = tmx(*units, head='<!DOCTYPE tmx SYSTEM "tmx14.dtd">')
    assert read(text, **LANGUAGES) == [("Press OK now & go", "Los"), ("b", "c"), ("d", "")]
    regional = tmx({"en-GB": "colour", "en-US": "color"}, {"en-GB": "lift"})
    assert read(regional, source_language="en-us", target_language="en-gb") == [
        ("color", "colour"),
        ("", "lift"),
    ]


def test_example_weights(read):
    assert [pair.weight for pair in read(SOURCE, TARGET, weights="1\n0.5\r\n2e0\n\n")] == [
        1,
        0.5,
        2,
    ]
    for weights, message in (
        ("1\n1\n", ":3: fewer"),
        ("1\n1\n1\n1\n", ":4: more"),
        ("1\nnan\n1", ":2: expected"),
    ):
        with pytest.raises(UserError, match=message):
            read(SOURCE, TARGET, weights=weights)
