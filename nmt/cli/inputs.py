"""The model and the test sets that a command's flags name."""

from argparse import Namespace
from typing import Any

from nmt.checkpoints.safekeeping import refuse_to_erase
from nmt.checkpoints.stored_model import StoredModel
from nmt.config.data import TextFiles
from nmt.config.resolver import ResolvedConfig
from nmt.config.schema import RunConfig
from nmt.corpus.input_files import data_files, input_files
from nmt.corpus.languages import distance
from nmt.corpus.pairs import Pair
from nmt.corpus.validation_sets import read_eval_set, read_eval_sets
from nmt.errors import UserError
from nmt.inference.opening import in_direction, open_for_use
from nmt.text import STDIN
from nmt.tokens.directions import LANGUAGE_KEYS

LINES_AT_ONCE = 4096


def open_directed(
    request: ResolvedConfig, flags: Namespace, language: str | None = None
) -> tuple[StoredModel, RunConfig]:
    """A model of several languages writes `language`, unless the user has named one."""
    model, config = open_for_use(request, flags.checkpoint_path)
    given = vars(flags)
    if language and model.codec.directions[1:] and not given.get("target_language"):
        config = config.updated("data", target_language=language)
        given = given | {"target_language": language}
    model.codec = in_direction(model.codec, config.data, model.step, given)
    return model, config


def languages_of(flags: Namespace) -> dict[str, str]:
    return {key: value for key in LANGUAGE_KEYS if (value := getattr(flags, key, None))}


def sets_of(config: RunConfig, flags: Namespace) -> dict[str, list[Pair]]:
    """The files that the flags name, or else the config's validation sets."""
    if flags.labels_file and not flags.features_file:
        raise UserError("--labels_file needs --features_file")
    files = TextFiles(tuple(filter(None, (flags.features_file, flags.labels_file))))
    sets = {"eval": read_eval_set(files, config.data)} if files.paths else read_eval_sets(config)
    if (language := getattr(flags, "target_language", None)) and not files.paths:
        own = {name: config.data.for_eval_set(name).target_language or language for name in sets}
        sets = {name: sets[name] for name in sets if distance(language, own[name]) is not None}
    if not sets:
        raise UserError("nothing to evaluate on; pass --features_file and --labels_file")
    return sets


def refuse_to_erase_any(
    output: str | None, request: ResolvedConfig, stored: dict[str, Any], *inputs: str
) -> None:
    if output and output != STDIN:
        corpus = data_files(RunConfig.parse(stored))
        refuse_to_erase(output, [*inputs, *input_files(request), *corpus])
