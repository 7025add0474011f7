"""Fetches a model's files from Hugging Face, and says what stood in the way."""

import errno
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from nmt.errors import RunError, UserError

_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS)


def fetch(name: str, revision: str | None, patterns: Sequence[str]) -> Path:
    """Downloads the matching files. Returns their folder in the cache, named by the commit."""
    try:
        import huggingface_hub.utils
    except ImportError:
        raise UserError(
            f"{name} does not exist as a folder; to fetch it by name: pip install huggingface_hub"
        ) from None

    class NoBar(huggingface_hub.utils.tqdm):  # `disable_progress_bars` would hold for the process
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": True})

    options = {"revision": revision, "allow_patterns": list(patterns), "tqdm_class": NoBar}
    try:
        return Path(huggingface_hub.snapshot_download(name, **options))
    except Exception as error:  # the client raises those of its HTTP library too
        raise _explained(error, name, revision) from None


def _explained(error: Exception, name: str, revision: str | None) -> Exception:
    from huggingface_hub import constants, errors

    causes = list(_causes(error))
    # By their text, which is all that the client's native downloader passes on.
    for reason in map(os.strerror, _DISK_FAULTS):
        if reason in str(error) and not isinstance(error, errors.LocalEntryNotFoundError):
            return RunError(
                f"cannot store {name} in {constants.HF_HUB_CACHE}: {reason}; make room or allow "
                "writing, or set HF_HUB_CACHE to another folder"
            )
    # A token that may not read gated models gets a plain refusal, which says so.
    if isinstance(error, errors.GatedRepoError) or "gated repositories" in str(causes):
        return UserError(
            f"{name} is a gated model; ask for access at {constants.ENDPOINT}/{name}, and log in "
            "with `hf auth login` or HF_TOKEN, using a token that may read gated models"
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return UserError(
            f"{name} has no revision {revision}; put one of its branches, tags or commits after "
            "the @"
        )
    if isinstance(error, errors.RepositoryNotFoundError):
        return UserError(
            f"{name} does not exist as a folder, and Hugging Face has no public model of that "
            "name; check the name, or for a private model log in with `hf auth login` or HF_TOKEN"
        )
    answers = [cause for cause in causes if isinstance(cause, errors.HfHubHTTPError)]
    reason = str((answers or causes)[0]).strip().partition("\n")[0].rstrip(".")
    asked = f"{name}@{revision}" if revision else name
    return UserError(
        f"{asked} does not exist as a folder, and Hugging Face gave no model of that name "
        f"({reason or type(error).__name__}); check the name and the connection"
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__
