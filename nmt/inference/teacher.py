"""The process in which `corpus/synthetic.py` has a model translate a corpus.

Its argument is the job, as JSON. It answers each line of JSON with another.
"""

import json
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from nmt.config.resolver import resolve
from nmt.errors import RunError, UserError
from nmt.inference.opening import open_any
from nmt.runtime.exceptions import as_our_errors
from nmt.runtime.process import LibraryProcess


def answers(job: dict[str, Any]) -> Iterator[dict[str, Any]]:
    try:
        with as_our_errors(), warnings.catch_warnings(record=True) as caught:
            with LibraryProcess() as process:
                model = open_any(resolve([]), job["model"], process).loaded()
                pipeline = model.with_keywords(job["keywords"]).pipeline()
                for chunk in map(json.loads, sys.stdin):
                    texts = pipeline.best_texts(chunk["lines"], chunk["first_line"])
                    yield {"texts": texts, "warnings": _worth_showing(caught)}
                    caught.clear()
    except (UserError, RunError) as error:
        yield {"fault": str(error), "is_users": isinstance(error, UserError)}


def _worth_showing(caught: list[warnings.WarningMessage]) -> list[str]:
    """A corpus always names its languages, so a model that records none is no news."""
    ours = [str(warning.message) for warning in caught if warning.filename == "nmt"]
    return [message for message in ours if "does not record" not in message]


if __name__ == "__main__":
    output = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # so that nothing that a library prints can pass for an answer
    for answer in answers(json.loads(sys.argv[1])):
        print(json.dumps(answer), file=output, flush=True)
