"""OpenNMT-tf's `auto_config`: the recipe that lies under the user's own keys."""

from typing import Any

from nmt.optim.rules import RULES
from nmt.optim.rules.adam import Moments
from nmt.optim.rules.lbfgs import Lbfgs
from nmt.optim.schedules import SCHEDULES


def auto_config(model_type: str, given_params: dict[str, Any]) -> dict[str, Any]:
    """Leaves out the parts that belong to an optimizer or a schedule that the user replaced."""
    params: dict[str, Any] = {
        "optimizer": "LazyAdam",
        "optimizer_params": {"beta_1": 0.9, "beta_2": 0.998},
        "learning_rate": 2.0,
        "decay_type": "NoamDecay",
        "decay_params": {"warmup_steps": 8000},
        "label_smoothing": 0.1,
        "average_loss_in_time": True,
        "beam_width": 4,
    }
    train = {
        "batch_type": "tokens",
        "batch_size": 3072,
        "effective_batch_size": 25000,
        "maximum_features_length": 100,
        "maximum_labels_length": 100,
        "max_step": 500000,
        "keep_checkpoint_max": 8,
        "average_last_checkpoints": 8,
    }
    data: dict[str, Any] = {}
    if model_type.lower().startswith("scalingnmt"):
        french = model_type.lower().endswith("fr")
        data["source_sequence_controls"] = {"end": True}
        params |= {
            "optimizer": "Adam",
            "optimizer_params": {"beta_1": 0.9, "beta_2": 0.98, "epsilon": 1e-8},
            "learning_rate": 0.0007 if french else 0.001,
            "decay_type": "InvSqrtDecay",
            "decay_params": {"warmup_steps": 4000, "initial_learning_rate": 1e-7},
        }
        train |= {
            "batch_size": 0,
            "effective_batch_size": 655360 if french else 458752,
            "maximum_features_length": 175,
            "maximum_labels_length": 175,
            "keep_checkpoint_max": 10,
            "average_last_checkpoints": 10,
        }
    rule = RULES.find(given_params.get("optimizer", params["optimizer"]))
    if rule is None or not issubclass(rule, Moments):
        del params["optimizer_params"]
    else:
        for flag in given_params:  # TF-Slim's flags stand beside optimizer_params
            params["optimizer_params"].pop(rule.aliases.get(flag), None)
    schedule = SCHEDULES.find(given_params.get("decay_type", params["decay_type"]))
    if schedule is not SCHEDULES[params["decay_type"]] or "decay" in given_params or rule is Lbfgs:
        del params["decay_type"], params["decay_params"]
    if rule is Lbfgs:
        del params["learning_rate"]
    return {"data": data, "params": params, "train": train}
