"""Opens whatever a user names as a model."""

import re
from pathlib import Path

from nmt.checkpoints.checkpoint import MODEL_FILE
from nmt.checkpoints.run_folder import RunFolder, open_checkpoint
from nmt.checkpoints.stored_model import StoredModel
from nmt.config.schema import RunConfig
from nmt.errors import UserError
from nmt.interop import hub, opennmt
from nmt.interop.description import is_export


def open_model(source: str, config: RunConfig, by_name: bool = True) -> StoredModel:
    """Ours, OpenNMT-tf's (with the vocabulary that `config` names), or Hugging Face's.

    With `by_name`, a source that is no folder may be a model's name on the hub.
    """
    path = Path(source).expanduser()
    is_ours = (path / MODEL_FILE).exists() or RunFolder(path).steps()
    if not is_ours and is_export(path):
        raise UserError(
            f"{source} is an export, which only translates and scores; use its checkpoint"
        )
    if not is_ours:
        if prefix := opennmt.find_checkpoint(path):
            return opennmt.read(prefix, config)
        if (path / hub.CONFIG).exists():
            return hub.read(path)
        # `runs/bsae` is a mistyped folder, not a model's name, where `runs` is a folder.
        is_name = re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?(@\w[\w./+-]*)?", source)
        if by_name and is_name and not Path(path.parts[0]).exists():
            folder = hub.download(source)
            model = hub.read(folder, source)
            model.hub_name = f"{source.partition('@')[0]}@{folder.name}"
            return model
    return open_checkpoint(path)


def located(source: str) -> str:
    """The folder of the checkpoint that `source` means, or else `source`."""
    path = Path(source).expanduser()
    is_other = is_export(path) or opennmt.find_checkpoint(path) or (path / hub.CONFIG).exists()
    return source if is_other or not path.exists() else str(open_checkpoint(path).path)
