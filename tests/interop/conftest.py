from functools import cache

import pytest

from tests.support import train


@pytest.fixture(scope="session")
def run(tmp_path_factory, corpus):
    """tests/inference has this fixture too, so the second to ask finds the run there."""
    folder = tmp_path_factory.getbasetemp() / "exported"
    if (folder / "run/export/120").exists():
        return folder / "run"
    keys = {"export_on_best": "loss", "export_format": "ctranslate2_int8", "max_exports_to_keep": 2}
    sections = {"train": {"max_step": 120}, "eval": {"steps": 40, **keys}}
    assert train(folder, corpus, with_eval=True, **sections) == 0
    return folder / "run"


@pytest.fixture(scope="session")
def hub_folder(tmp_path_factory):
    """Gives the folder of a small model of the family named."""
    from tests.interop import hub_models

    root = tmp_path_factory.mktemp("hub")
    return cache(lambda name: hub_models.build(name, root / name))
