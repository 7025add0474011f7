import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import write_corpus, write_tuning_start

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_configure(config):
    """Compiling is most of a tiny model's time. Slow tests compile as users do, and so do all
    under `XLA_FLAGS= tools/test`."""
    if config.option.markexpr == "not slow and not gpu":
        os.environ.setdefault(
            "XLA_FLAGS",
            "--xla_backend_optimization_level=0 "
            "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters",
        )


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["NMT_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def frozen_heap():
    """Training collects garbage, which would scan all the graphs that earlier tests have left."""
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="module")
def eager():
    """What `train_eagerly` is to the command line, for the library."""
    import tensorflow as tf

    tf.config.run_functions_eagerly(True)
    yield
    tf.config.run_functions_eagerly(False)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """A folder with train.en, train.de, val.en and val.de."""
    return write_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="session")
def tuning_start(tmp_path_factory, corpus):
    return write_tuning_start(tmp_path_factory.mktemp("tuning"), corpus)


@pytest.fixture(scope="session")
def multi30k():
    places = [os.environ.get("NMT_TEST_DATA"), Path(__file__).parents[2] / "shared" / "data"]
    for place in filter(None, places):
        if Path(place, "multi30k").is_dir():
            return Path(place, "multi30k")
    pytest.skip("multi30k is in neither $NMT_TEST_DATA nor ../shared/data")


def pytest_collection_modifyitems(items):
    """The longest files start first, so that the workers end together."""
    slowest = ("tests/test_readme", "tests/distributed", "tests/training", "tests/test_cli")
    items.sort(key=lambda item: not item.nodeid.startswith(slowest))


def pytest_make_parametrize_id(val, argname):
    """Workers must agree on the tests' names, and a gzip's or a zip's bytes hold the time."""
    return argname if isinstance(val, bytes) else None
