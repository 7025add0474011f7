"""A reviewer's jobs on the page of `compare --output`, in Chromium, on a phone and a desktop."""

import shutil
from contextlib import chdir

import pytest
from lxml import html

from nmt.cli import main
from tests.evaluation.test_compare import spoiled
from tests.support import write_config, write_lines
from tools.demo_corpus import sentence_pairs

HOSTILE = '</div></td><script>document.title = "ran"</script><img src=x onerror=alert(1)> $rows'
LONG = "https://example.com/" + "x" * 200
# The source, the reference, and the systems `<i>old`, `new` and `vendor`.
ROWS = [
    ("Open %s", "%s öffnen", "Öffnen", "%s öffnen", "%s öffnen"),
    ("%s of %d", "%s von %d", "%s von", "%d von %s", "%s von %d"),
    ("Hi {name}", "Hallo {name}", "Hallo {name}", "Hallo {name}", "Hallo {Name}"),
    ("A folder", "Ein Ordner", "Eine Mappe", "Ein Ordner", "Eine Mappe"),
    ("Save it", "Speichere es", "Speichere es", "", "Speichere\xa0es\u202e!"),
    (HOSTILE,) * 5,
    (LONG,) * 5,
]


def written(folder, sources, references, systems, *flags):
    """Runs `compare`, and returns the page's path."""
    for name, lines in {"test.en": sources, "test.ref": references, **systems}.items():
        write_lines(folder / name, lines)
    test = "--features_file", "test.en", "--labels_file", "test.ref"
    with chdir(folder):
        assert main(["compare", *systems, *test, *flags, "--output", "page.html"]) == 0
    return folder / "page.html"


def german(folder, count):
    sources, references = zip(*sentence_pairs(count - len(ROWS)), strict=True)
    rest = sources, references, spoiled(references, 2), references, spoiled(references, 4)
    own = zip(*ROWS, strict=True)
    sources, references, *texts = ([*a, *b] for a, b in zip(own, rest, strict=True))
    systems = dict(zip(("<i>old", "new", "vendor"), texts, strict=True))
    glossary = write_lines(folder / "terms.tsv", ["folder\tOrdner"])
    flags = "--glossary", glossary, "--source_language", "English", "--target_language", "deu_Latn"
    return written(folder, sources, references, systems, *flags).as_uri()


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    return german(tmp_path_factory.mktemp("page"), 120)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module", params=[390, pytest.param(1366, marks=pytest.mark.slow)])
def tab(browser, request):
    tab = browser.new_page(viewport={"width": request.param, "height": 800})
    tab.set_default_timeout(60_000)
    yield tab
    tab.close()


@pytest.fixture
def page(tab, address):
    tab.goto("about:blank")
    tab.goto(address)
    yield tab
    assert not tab.page_errors() and all(r.url.startswith("file:") for r in tab.requests())


def lines(page):
    return list(map(int, page.locator("#sentences tbody th").all_text_contents()))


def cells(page, line):
    """The source, the reference and each system's translation."""
    return page.locator(f"#sentences tr:has(a:text-is('{line}')) td")


def faults(page, line, system):
    return cells(page, line).nth(2 + system).locator("strong").all_inner_texts()


def wait_for_status(page, text):
    page.get_by_role("status").get_by_text(text).wait_for()


def test_find_what_one_system_broke(page):
    page.get_by_label("Broken placeholders (1)").check()
    assert lines(page) == [2] and faults(page, 2, 1) == ["Misplaced placeholder: %d %s"]
    assert faults(page, 2, 0) == ["Missing placeholder: %d"]
    page.select_option("[name=system]", "vendor")
    assert lines(page) == [3]
    assert faults(page, 3, 2) == ["Extra placeholder: {Name}", "Missing placeholder: {name}"]
    page.get_by_label("Missed terms (0)").check()
    assert page.inner_text("[role=status]") == "No sentence matches"
    page.get_by_label("Broken placeholders").uncheck()
    assert lines(page) == [4] and faults(page, 4, 2) == ["Missed term: Ordner"]


def test_compare_any_two_systems(page):
    assert page.locator(".verdict:visible").first.inner_text().startswith("new is better than <i>")
    assert cells(page, 4).locator(".removed").all_inner_texts() == ["Eine", "Mappe"]
    page.select_option("[name=baseline]", "new")  # the chosen system, so the two change places
    assert page.input_value("[name=system]") == "0"
    page.select_option("[name=system]", "vendor")
    assert page.locator(".verdict:visible").last.inner_text().startswith("vendor is worse than new")
    assert lines(page)[0] == 5 and page.get_by_label("Differing (33)").is_visible()
    page.select_option("[name=order]", "largest loss")
    assert lines(page)[0] == 4 and "(-" in cells(page, 4).last.inner_text()
    assert cells(page, 4).locator(".removed").all_inner_texts() == ["Ein", "Ordner"]
    assert cells(page, 4).last.locator(".added").all_inner_texts() == ["Eine", "Mappe"]


def test_read_every_text_as_it_is(page):
    page.select_option("[name=order]", "line")
    assert page.inner_text("h1") == page.title() == "Translations compared on test.en and test.ref"
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    for line, row in enumerate(ROWS, 1):
        assert cells(page, line).locator("div").all_text_contents() == list(row)
    texts = cells(page, 7).locator("div")
    assert min(texts.evaluate_all("all => all.map(text => text.clientWidth)")) > 200
    assert texts.evaluate_all("all => all.map(text => text.lang)") == ["en", *["de-Latn"] * 4]
    boxes = cells(page, 5).locator("[data-code]:visible")
    assert boxes.evaluate_all("all => all.map(box => box.dataset.code)") == ["00A0", "202E"]
    colour = "mark => getComputedStyle(mark).backgroundColor"
    for mark in (".added", ".removed"):
        shown = cells(page, 4).locator(mark).first.evaluate(colour)
        assert shown == page.locator(f"#legend {mark}").evaluate(colour) != "rgba(0, 0, 0, 0)"
    page.get_by_label("Empty (1)").check()
    assert lines(page) == [5] and faults(page, 5, 1) == ["Empty output"]


def test_search_by_keyboard_and_go_back(page):
    for key in [*["Tab"] * 4, *"MAPPE", "Enter"]:
        page.keyboard.press(key)
    assert lines(page) == [4]
    for key in [*["Tab"] * 3, "Space"]:
        page.keyboard.press(key)
    assert lines(page) == []
    page.go_back()
    wait_for_status(page, "1–1 of 1")
    assert not page.is_checked("[name=broken]")
    page.goto("about:blank")
    page.go_back()
    assert lines(page) == [4] and page.input_value("[name=search]") == "MAPPE"
    page.go_back()  # the whole word was one step
    wait_for_status(page, "1–100 of 120")
    assert page.input_value("[name=search]") == ""


def test_search_takes_capitals_for_a_sharp_s(tab, tmp_path):
    texts = ["Schließen", "Öffnen"]
    tab.goto(written(tmp_path, ["Close", "Open"], texts, {"a": texts, "b": ["Zu", "Auf"]}).as_uri())
    tab.get_by_label("Search").fill("SCHLIESSEN")
    assert lines(tab) == [1]


def test_send_a_link_to_a_row(page):
    page.select_option("[name=system]", "vendor")
    first = lines(page)
    page.get_by_role("link", name="Next").press("Enter")
    wait_for_status(page, "101–120 of 120")
    last = lines(page)
    assert sorted(first + last) == list(range(1, 121))
    link = page.locator("#sentences a").last.evaluate("link => link.href")
    page.goto("about:blank")
    page.goto(link)
    assert lines(page) == last and page.input_value("[name=system]") == "2"
    assert page.inner_text(":focus") == str(last[-1])
    assert 0 < page.locator(":focus").bounding_box()["y"] < page.locator("nav").bounding_box()["y"]


@pytest.mark.slow
@pytest.mark.parametrize("state", ["system=9&baseline=x&order=", "from=-5", "from=1e9&line=999"])
def test_a_damaged_link_opens_the_first_view(page, address, state):
    first = lines(page)
    page.goto("about:blank")
    page.goto(f"{address}#{state}")
    assert lines(page) == first


@pytest.mark.parametrize("flags", [["--target_language", "ar"], []])
def test_read_arabic_from_the_right(tab, tmp_path, flags):
    texts = ["%s غير موجود", "GNOME غير مثبت"]
    systems = {"a": texts, "b": ["%s مفقود", "GNOME مفقود"]}
    tab.goto(written(tmp_path, ["No %s", "No GNOME"], texts, systems, *flags).as_uri())
    places = """text => {
        const node = document.createTreeWalker(text, NodeFilter.SHOW_TEXT).nextNode();
        const range = new Range(), {left, width} = text.getBoundingClientRect();
        return [0, 1].map(index => {
            range.setStart(node, index), range.setEnd(node, index + 1);
            return (range.getBoundingClientRect().left - left) / width;
        });
    }"""
    for line in (1, 2):
        source, *_, output = cells(tab, line).locator("div").all()
        first, second = output.evaluate(places)
        assert source.evaluate(places)[0] == 0 and 0.5 < first < second
        assert output.get_attribute("lang") == ("ar" if flags else "")


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return german(tmp_path_factory.mktemp("large"), 10_000)


@pytest.mark.slow
def test_find_a_row_among_ten_thousand(tab, large):
    tab.goto(f"{large}#line=9999")
    assert len(lines(tab)) == 100 and tab.inner_text(":focus") == "9999"
    tab.get_by_label("Search").fill("mappe")
    assert lines(tab) == [4]


def summary(folder, count, changed, spoil, *flags):
    """The page for `count` sentences, of which the second system spoils the first few."""
    sources = [f"the folder of day {n} has %s files" for n in range(count)]
    good = [f"der Ordner von Tag {n} hat jetzt wieder genau %s Dateien" for n in range(count)]
    systems = {"a": good, "b": [*map(spoil, good[:changed]), *good[changed:]]}
    page = written(folder, sources, good, systems, "--set", "eval.scorers=[bleu]", *flags)
    return " ".join(html.parse(page).find(".//section").text_content().split())


@pytest.mark.parametrize(
    ("count", "changed", "word", "expected"),
    [
        (10, 3, "hat jetzt wieder", "b differs from a in 3 of the sentences: too few"),
        (300, 7, "Dateien", "b differs from a too little to matter (BLEU -0.2)"),
        (30, 7, "hat", "b is worse than a (BLEU -"),
        pytest.param(1000, 3, "hat", "too few", marks=pytest.mark.slow),
        pytest.param(
            2000, 8, "%s", "worse than a (Placeholders kept -0.4)", marks=pytest.mark.slow
        ),
    ],
)
def test_the_verdict_weighs_the_size_of_a_difference(tmp_path, count, changed, word, expected):
    assert expected in summary(tmp_path, count, changed, lambda text: text.replace(word, ""))


def test_no_figure_is_rounded_to_a_false_zero_or_hundred(tmp_path):
    text = summary(tmp_path, 300, 1, lambda text: text.replace(" Dateien", ""))
    assert "99.97 " in text and "-0.03, p" in text and " 0.0, p = 1.000" in text


def test_a_glossary_that_matches_nothing_gets_no_score(tmp_path, capsys):
    glossary = write_lines(tmp_path / "terms.tsv", ["zebra\tZebra"])
    assert "Terms" not in summary(tmp_path, 5, 1, str.upper, "--glossary", glossary)
    output = capsys.readouterr()
    assert "terms" not in output.out and "sources have no terms" in output.err


def test_the_page_names_a_configs_validation_set(tmp_path, corpus):
    config, output = write_config(tmp_path, corpus, with_eval=True), tmp_path / "page.html"
    systems = [f"{corpus}/val.de", f"{corpus}/val.en"]
    assert main(["compare", *systems, "--config", config, "--output", str(output)]) == 0
    assert html.parse(output).findtext(".//h1").endswith(f"{corpus}/val.en and {corpus}/val.de")
