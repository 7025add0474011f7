"""Prints the JSON Schema for editors: `python -m nmt.config.json_schema > config/schema.json`."""

import json
from typing import Any

from nmt.config.model import CATALOG
from nmt.config.schema import RunConfig
from nmt.config.validation import SECTIONS, known_keys
from nmt.optim.rules import RULES
from nmt.optim.schedules import SCHEDULES


def json_schema() -> dict[str, Any]:
    """Describes configs as they are written, which is looser than the parsed object."""
    schema = RunConfig.model_json_schema()
    definitions = schema["$defs"]
    for definition in (schema, *definitions.values()):
        definition.pop("description", None)
        for name, key in definition["properties"].items():
            key.pop("title", None)
            if key.get("type") == "array":  # one item may stand for the list
                definition["properties"][name] = {"anyOf": [key, key["items"]]}
    for name, section in SECTIONS.items():
        keys = definitions[section.__name__]["properties"]
        keys |= {key: {} for key in known_keys(name) if key not in keys}
        schema["properties"][name] = {"anyOf": [schema["properties"][name], {"type": "null"}]}
        if "batch_size" in keys:
            keys["batch_size"]["anyOf"].append({"enum": ["auto", 0]})
    keys = {name: definition["properties"] for name, definition in definitions.items()}
    keys["TrainConfig"]["memory_budget"]["anyOf"].append({"type": "string", "examples": ["3GB"]})
    keys["ModelConfig"]["type"]["examples"] = list(CATALOG)
    keys["ParamsConfig"]["optimizer"] |= {"type": ["string", "null"], "examples": list(RULES)}
    keys["ParamsConfig"]["decay_type"]["examples"] = list(SCHEDULES)
    keys["DataConfig"]["clean"]["anyOf"].append({"type": "boolean"})
    for side in ("source", "target"):
        keys["DataConfig"][f"{side}_tokenization"]["anyOf"].append({"type": ["object", "string"]})
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=1))
