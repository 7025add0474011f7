"""A real server on 127.0.0.1, called as LibreTranslate's clients call it."""

import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.error import HTTPError
from urllib.parse import urlencode

import pytest
from libretranslatepy import LibreTranslateAPI

import nmt
from nmt.cli import main
from tests.support import COMMAND, ROOT
from tools.demo_corpus import sentence_pairs
from tools.server import running

EXPORT = ROOT / "tests/checkpoints/release-0.4.0/export"
SERVE = ["serve", "--checkpoint_path", str(EXPORT)]
LINES = [source for source, _ in sentence_pairs(48)]
QUERY = {"q": LINES[0], "source": "en", "target": "de"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
KEY = "größtes geheimnis"
pytestmark = pytest.mark.filterwarnings("ignore:.*the translation of a sentence")  # a tiny model


def started(folder, key):
    return running([*COMMAND, *SERVE], folder / "log", env=os.environ | {"NMT_API_KEY": key})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with started(tmp_path_factory.mktemp("server"), "") as server:
        yield server


@pytest.fixture(scope="module")
def model():
    return nmt.load(EXPORT)


def send(server, body, headers=(), path="/translate", method="POST"):
    connection = HTTPConnection(server.url.removeprefix("http://"), timeout=60)
    connection.request(method, path, body, {"Content-Type": "application/json", **dict(headers)})
    with connection.getresponse() as answer:
        text = answer.read()
    connection.close()
    is_json = answer.getheader("Content-Type") == "application/json"
    return answer.status, json.loads(text) if is_json else text


def post(server, headers=(), **fields):
    return send(server, json.dumps(QUERY | fields), headers)


def test_the_real_client_gets_the_librarys_translations(server, model):
    client = LibreTranslateAPI(server.url)
    assert client.languages() == [
        {"code": "en", "name": "English", "targets": ["de"]},
        {"code": "de", "name": "German", "targets": []},
    ]
    texts = [LINES[0], "The dog sees %(name)s & Bjørn + <b>a cat</b>."]
    assert [client.translate(text, "en", "de") for text in texts] == model.translate(texts)
    with pytest.raises(HTTPError, match="400"):
        client.translate(LINES[0], "de", "en")


def test_weblates_list_keeps_its_order_blanks_and_placeholders(server, model):
    texts = [LINES[1], "", "[X0X] sees [X12X] dogs.", LINES[1]]
    status, answer = post(server, q=texts, api_key=None, source="en_GB")
    assert (status, answer) == (200, {"translatedText": model.translate(texts)})
    assert all(code in answer["translatedText"][2] for code in ("[X0X]", "[X12X]"))


def test_line_breaks_and_outer_spaces_stay(server, model):
    layout = "  {}\r\n\r\n\t{}\n"
    answer = post(server, q=layout.format(*LINES))[1]
    assert answer == {"translatedText": layout.format(*model.translate(LINES[:2]))}


def test_html_keeps_all_but_its_prose(server, model):
    page = '<p class="a">{}</p><script>a < b</script><p translate="no">A dog.</p>'
    answer = post(server, q=page.format(LINES[0]), format="html")[1]
    assert answer == {"translatedText": page.format(*model.translate(LINES[:1]))}


def test_alternatives_are_the_next_best_translations(server, model):
    (best, *others), _ = model.translate(LINES[:2], details=True, n_best=6, beam_width=6)
    answer = post(server, alternatives=5)[1]
    assert answer == {"translatedText": best.text, "alternatives": [own.text for own in others]}
    listed = post(server, q=[LINES[0], "%s"], alternatives=5, source="auto")[1]
    assert listed["alternatives"] == [answer["alternatives"], []]
    assert listed["detectedLanguage"] == [{"language": "en", "confidence": 0}] * 2


def test_every_encoding_of_the_fields_gives_the_same(server):
    query = QUERY | {"q": "The dog sees Bjørn."}
    expected = post(server, **query)
    part = '--b\r\nContent-Disposition: form-data; name="{}"\r\n\r\n{}\r\n'
    multipart = "".join(part.format(*field) for field in query.items()) + "--b--\r\n"
    unescaped = "&".join(map("=".join, query.items()))
    assert expected[0] == 200 and "Bjørn" in expected[1]["translatedText"]
    for body, headers in [
        (urlencode(query | {"format": "", "alternatives": "0"}), FORM),
        (unescaped.encode(), FORM),
        (json.dumps(query), FORM),  # curl -d with no header
        (json.dumps(query).encode("utf-8-sig"), {}),
        (multipart.encode(), {"Content-Type": "multipart/form-data; boundary=b"}),
    ]:
        assert send(server, body, headers) == expected
    assert send(server, "", FORM, f"/translate?{urlencode(query)}") == expected
    twice = urlencode(QUERY | {"q": LINES[:2]}, doseq=True)
    assert send(server, twice, FORM) == post(server, q=LINES[:2])


@pytest.mark.parametrize(
    "fields, cause",
    [
        ({"q": ""}, "q: Field required"),
        ({"q": ["a", 1]}, "q: "),
        ({"q": "\ud83d"}, "UTF-8"),
        ({"q": ["a"] * 1001}, "1,000 texts"),
        ({"q": ["a" * 30_000] * 2}, "50,000 characters"),
        ({"source": None}, "source: Field required"),
        ({"source": "fr"}, "fr to de is not supported"),
        ({"target": "auto"}, "en to auto is not supported"),
        ({"format": "pdf"}, "'text' or 'html'"),
        ({"alternatives": "many"}, "alternatives: "),
        ({"alternatives": 10}, "9"),
    ],
)
def test_a_bad_field_is_named(server, fields, cause):
    status, answer = post(server, **fields)
    assert status == 400 and cause in answer["error"]


def test_a_bad_body_or_path_gets_an_error_in_json(server):
    for body, headers in [("{", {}), ("[]", {}), ("[" * 10**5, {}), ("q=%F6", FORM)]:
        assert send(server, body, headers)[1]["error"].startswith("send a JSON object or a form")
    assert send(server, "{}", path="/detect") == (404, {"error": "Not Found"})


def test_a_large_body_is_refused_and_a_huge_one_is_not_awaited(server):
    with pytest.raises(HTTPError, match="413"):
        LibreTranslateAPI(server.url).translate("a" * 10**7, "en", "de")
    assert send(server, None, {"Content-Length": 10**10})[0] == 413


def test_a_web_page_cannot_use_a_server_without_a_key(server):
    assert post(server, {"Origin": "null"})[0] == 403
    assert post(server, {"Host": "rebound.invalid"})[0] == 403
    assert send(server, None, {"Host": "rebound.invalid"}, "/languages", "GET")[0] == 403
    assert post(server, {"Host": "odd_name!.invalid"})[0] == 403
    assert [post(server, {"Host": host})[0] for host in ("localhost:5000", "[::1]:1")] == [200] * 2


def test_a_port_that_cannot_be_used_is_refused(server):
    """In another process: uvicorn closes all log handlers, and absl's would close pytest's file."""
    for port in (server.url.rpartition(":")[2], "70000"):
        result = subprocess.run([*COMMAND, *SERVE, "--port", port], capture_output=True, text=True)
        assert result.returncode == 2 and "change --host or --port" in result.stderr


def test_16_clients_get_the_answers_of_one(server):
    queries = [{"q": line, "alternatives": n % 2} for n, line in enumerate(LINES)]
    queries[::8] = [{"target": "fr"}] * 6
    with ThreadPoolExecutor(16) as pool:
        together = list(pool.map(lambda query: post(server, **query), queries))
    assert together == [post(server, **query) for query in queries]


def test_a_key_is_required_and_neither_it_nor_a_text_is_logged(tmp_path, model):
    with started(tmp_path, f"{KEY}\n") as server:
        text = LibreTranslateAPI(server.url, KEY).translate(LINES[0], "en", "de")
        assert [text] == model.translate(LINES[:1])
        assert [post(server, api_key=key)[0] for key in (None, "other", 1)] == [400, 403, 403]
        path = f"/translate?{urlencode(QUERY | {'q': 'Zebra', 'api_key': KEY})}"
        assert send(server, "", FORM | {"Host": "mt.invalid", "Origin": "null"}, path)[0] == 200
        assert LibreTranslateAPI(server.url).languages()
        server.process.send_signal(signal.SIGINT)
        server.process.wait()
    log = server.log.read_text()
    assert not any(word in log for word in ("geheimnis", "Zebra", LINES[0], text, "Traceback"))


def test_another_address_needs_a_key(capsys, monkeypatch):
    monkeypatch.setenv("NMT_API_KEY", " ")
    # Without a model, nothing could listen even if the check failed.
    assert main(["serve", "--checkpoint_path", "missing/", "--host", "0.0.0.0"]) == 2
    assert "NMT_API_KEY" in capsys.readouterr().err
