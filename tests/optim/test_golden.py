"""The numbers that OpenNMT-tf, TF-Slim, Polyaxon and DeepXDE produce."""

import json
from pathlib import Path

import pytest

from nmt.optim import learning_rate_schedule
from tests.optim.helpers import Fed, close

GOLDEN = json.loads((Path(__file__).parent / "golden.json").read_text())


@pytest.mark.parametrize("case", GOLDEN["schedules"], ids=lambda case: case["name"])
def test_schedule(case):
    rate = learning_rate_schedule(case["params"])
    rates = [float(rate(step)) for step in case["steps"]]
    close(rates, case["values"], rtol=2e-5, atol=1e-6 * max(case["values"]))


@pytest.mark.filterwarnings("ignore:weight_decay")
@pytest.mark.parametrize(
    "case", GOLDEN["optimizers"] + GOLDEN["sparse_optimizers"], ids=lambda case: case["name"]
)
def test_optimizer(case):
    fed = Fed(case["params"], **case["initial"])
    for step, (gradients, weights) in enumerate(
        zip(case["gradients"], case["weights"], strict=True)
    ):
        fed(**gradients, rows=case["rows"][step] if "rows" in case else None)
        close(fed.kernel, weights["kernel"])
        close(fed.bias, weights["bias"])
