"""The process behind `data/_synthetic.py`. It answers each line of JSON with another."""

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
from nmt.inference.loaded_model import Model
from nmt.inference.opening import open_for_use
from nmt.inference.served import open_export
from nmt.interop.description import write_description
from nmt.interop.export import refuse_if_impossible
from nmt.runtime.exceptions import as_our_errors
from nmt.runtime.start import quiet_tensorflow


def fastest_form(source: str, keywords: dict[str, Any], scratch: Path) -> str:
    """CTranslate2's, unless it is missing, cannot run the model, or would sample without a seed."""
    if open_export(Path(source)):
        return source
    stored, config = open_for_use(resolve([]), source)
    try:
        refuse_if_impossible("ctranslate2", stored.architecture, stored.codec)
    except UserError:
        return source
    if keywords.get("sampling_topk", config.params.sampling_topk) != 1:
        return source
    with quiet_tensorflow():
        from nmt.interop import to_ctranslate2

        to_ctranslate2.write(stored, folder := Path(mkdtemp(dir=scratch)), config, None)
    write_description(folder, stored.step, stored.codec, config)
    return str(folder)


def answers(job: dict[str, Any], scratch: Path) -> Iterator[dict[str, Any]]:
    keywords = job["keywords"]
    try:
        with as_our_errors(), warnings.catch_warnings(record=True) as said:
            model = Model(fastest_form(job["model"], keywords, scratch), resolve([]))
            for line in sys.stdin:
                texts = model.translate(json.loads(line), **keywords)
                ours = [str(warning.message) for warning in said if warning.filename == "nmt"]
                yield {"texts": texts, "warnings": [m for m in ours if "does not record" not in m]}
                said.clear()
    except (UserError, RunError) as error:
        yield {"fault": str(error), "is_users": isinstance(error, UserError)}


if __name__ == "__main__":
    output = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # no library's remark may pass for an answer
    for answer in answers(json.loads(sys.argv[1]), Path(sys.argv[2])):
        print(json.dumps(answer), file=output, flush=True)
