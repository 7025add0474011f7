"""The server's languages and batches, without HTTP."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event

import pytest
from starlette.exceptions import HTTPException

import nmt
from nmt.console import log
from nmt.errors import UserError
from nmt.serving.app import _answer
from nmt.serving.batcher import RequestBatcher
from nmt.serving.service import Query, Service
from nmt.tokens.codec import TrainedDirection
from tests.serving.test_server import EXPORT, LINES, QUERY

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # of a tiny model's faults


@pytest.fixture(scope="module")
def model():
    return nmt.load(EXPORT).opened


def trained_in(model, *pairs):
    """Each direction has a source prefix of its own, so it translates differently."""
    known = [TrainedDirection(*pair, (40 + n,) * 3 * n, ()) for n, pair in enumerate(pairs)]
    return replace(model, codec=replace(model.codec, directions=tuple(known)))


def translated(service, source, target, q=LINES[:8]):
    return service.translate(Query(q=q, source=source, target=target))["translatedText"]


def test_each_direction_is_listed_and_gets_its_own_prefix(model):
    pairs = ("en-US", "pt_BR"), ("en-US", "pt_PT"), ("en-US", "zh_TW"), ("German", "pt_PT")
    model = trained_in(model, *pairs)
    service = Service(model)
    listed = {own["code"]: own["targets"] for own in service.languages() if own["targets"]}
    assert listed == {"en": ["pt_BR", "pt_PT", "zh_TW"], "de": ["pt_PT"]}
    found = [translated(service, *pair) for pair in pairs]
    for (source, target), texts in zip(pairs, found, strict=True):
        keys = {"source_language": source, "target_language": target}
        assert texts == model.with_keywords(keys).pipeline().best_texts(LINES[:8])
    assert len(set(map(tuple, found))) == len(pairs)
    assert translated(service, "auto", "zh-Hant") == found[2]
    for refused in (("auto", "pt-PT"), ("en", "zh-Hans"), ("pt", "en")):
        with pytest.raises(UserError, match="is not supported"):
            translated(service, *refused)


def test_a_flag_chooses_one_direction(model):
    model = trained_in(model, ("en", "de"), ("en", "fr")).with_keywords({"target_language": "fr"})
    assert [own["code"] for own in Service(model).languages()] == ["en", "fr"]


def test_a_model_without_languages_is_refused(model):
    unknown = replace(trained_in(model), config=model.config.updated("data", source_language=None))
    with pytest.raises(UserError, match="--source_language"):
        Service(unknown)


def test_only_weblates_probe_passes_in_a_missing_direction_and_gets_no_text(model):
    service = Service(trained_in(model, ("en", "fr")))
    assert translated(service, "en", "de", ["test"]) == [""]
    with pytest.raises(UserError):
        translated(service, "en", "de", "test")


def test_waiting_requests_share_a_batch_and_only_the_bad_one_fails(model):
    pipeline, batcher, batches, release = model.pipeline(), RequestBatcher(), [], Event()

    class Watched:
        def translate(self, lines):
            batches.append(lines)
            release.wait()
            return pipeline.translate(lines)

    def wait_for(condition):
        while not condition():
            time.sleep(0.001)

    requests = [LINES[:1], LINES[1:3], [None], LINES[3:4]]
    with ThreadPoolExecutor(len(requests)) as pool:
        futures = [pool.submit(batcher.translate, requests[0], Watched(), "kind")]
        wait_for(lambda: batches)
        futures += [pool.submit(batcher.translate, own, Watched(), "kind") for own in requests[1:]]
        wait_for(lambda: len(batcher._waiting["kind"]) == 3)
        release.set()
    assert len(batches[1]) == 4
    assert isinstance(futures.pop(2).exception(), AttributeError)
    texts = [best.text for future in futures for best, *_ in future.result()]
    assert texts == pipeline.best_texts(LINES[:4])


def test_a_failure_is_logged_without_its_text(model, monkeypatch, caplog):
    monkeypatch.setattr(log, "propagate", True)
    monkeypatch.setattr("nmt.inference.lines.known_form", lambda text, _: {}[text])
    with pytest.raises(HTTPException, match="500"):
        _answer(Service(model), QUERY)
    assert "KeyError" in caplog.text and QUERY["q"] not in caplog.text
