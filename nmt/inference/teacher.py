"""The process in which `corpus/synthetic.py` has a model translate a corpus.

Its arguments are the job, as JSON, and a scratch folder. It answers each line of JSON with another.
"""

import json
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from nmt.config.resolver import resolve
from nmt.errors import RunError, UserError
from nmt.inference.opening import open_any, open_for_use
from nmt.interop import to_ctranslate2
from nmt.interop.description import is_export
from nmt.interop.export import refuse_if_impossible
from nmt.runtime.exceptions import as_our_errors
from nmt.runtime.process import LibraryProcess
from nmt.runtime.start import quiet_tensorflow


def fastest_form(source: str, keywords: dict[str, Any], scratch: Path) -> str:
    """Exports the model to CTranslate2, unless that is missing, cannot run the model, or would
    sample without a seed. Returns the path of the model to use."""
    if is_export(Path(source)):
        return source
    stored, config = open_for_use(resolve([]), source)
    try:
        refuse_if_impossible("ctranslate2", stored.architecture, stored.codec)
    except UserError:
        return source
    if keywords.get("sampling_topk", config.params.sampling_topk) != 1:
        return source
    folder = Path(mkdtemp(dir=scratch))
    with quiet_tensorflow():
        to_ctranslate2.write(stored, folder, config, None)
    return str(folder)


def answers(job: dict[str, Any], scratch: Path) -> Iterator[dict[str, Any]]:
    try:
        with as_our_errors(), warnings.catch_warnings(record=True) as caught:
            source = fastest_form(job["model"], job["keywords"], scratch)
            with LibraryProcess() as process:
                model = open_any(resolve([]), source, process).loaded()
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
    for answer in answers(json.loads(sys.argv[1]), Path(sys.argv[2])):
        print(json.dumps(answer), file=output, flush=True)
