"""`infer.device`, `infer.threads` and `infer.compute_type`."""

import ctranslate2
import pytest

import nmt
from nmt.errors import UserError
from tests.support import ROOT

RELEASE = ROOT / "tests/checkpoints/release-0.4.0"
without_gpu = pytest.mark.skipif(ctranslate2.get_cuda_device_count() > 0, reason="has a GPU")


def test_the_keys_reach_ctranslate2(monkeypatch):
    made, real = [], ctranslate2.Translator

    def watched(*arguments, **options):
        made.append((real(*arguments, **options), options))
        return made[-1][0]

    monkeypatch.setattr(ctranslate2, "Translator", watched)
    keys = {"device": "cpu", "threads": 1, "compute_type": "int8"}
    assert "%s" in nmt.load(RELEASE / "export", {"infer": keys}).translate(["A dog sees %s."])[0]
    ((translator, options),) = made
    assert translator.device == "cpu" and translator.compute_type.startswith("int8")
    assert options["intra_threads"] == 1


@pytest.mark.parametrize("kind", ["float16", "int3"])
def test_a_type_that_the_device_lacks_is_refused(kind):
    with pytest.raises(UserError, match=f"{kind}.*infer.compute_type"):
        nmt.load(RELEASE / "export", {"infer": {"device": "cpu", "compute_type": kind}})


@without_gpu
def test_a_gpu_that_fails_is_an_error_only_if_it_was_asked_for(monkeypatch):
    with pytest.raises(UserError, match="infer.device: cuda failed"):
        nmt.load(RELEASE / "export", {"infer.device": "cuda"})
    monkeypatch.setattr(ctranslate2, "get_cuda_device_count", lambda: 1)
    with pytest.warns(UserWarning, match="runs on the CPU"):
        model = nmt.load(RELEASE / "export")
    assert model.translate(["The big bird helps a child."]) == ["Ein Vogeliebt."]


def test_a_checkpoint_says_that_it_ignores_them():
    with pytest.warns(UserWarning, match="infer.threads has no effect"):
        nmt.load(RELEASE / "run", {"infer.threads": 2})
