"""Which models each export format can hold. `nmt.inference.exporting` writes and checks them."""

import re
from importlib.metadata import version
from importlib.util import find_spec

from nmt.config.model import Architecture
from nmt.errors import UserError
from nmt.tokens.codec import Codec


def refuse_if_impossible(format: str, architecture: Architecture, codec: Codec) -> None:
    if format == "huggingface" and not codec.hub_files:
        raise UserError(
            "the huggingface format is for models that came from there with their vocabulary "
            "(Marian, M2M100, NLLB, T5); export this one as ctranslate2 or saved_model"
        )
    if format == "saved_model" and len(codec.directions) > 1:
        if not any(known.prefixes == codec.prefixes for known in codec.directions):
            raise UserError(
                "a saved_model has one direction built in; choose it with --target_language, or "
                "export as ctranslate2"
            )
    if format.startswith("ctranslate2"):
        if not find_spec("ctranslate2"):
            raise UserError(f"the {format} format needs CTranslate2: pip install ctranslate2")
        if list(map(int, re.findall(r"\d+", version("ctranslate2")))) < [4, 6, 3]:
            raise UserError(
                f"the {format} format needs CTranslate2 4.6.3 or later: pip install -U ctranslate2"
            )
        if architecture.maximum_relative_position and architecture.has_sinusoids:
            raise UserError(
                "CTranslate2 takes relative positions only without sinusoids; export as saved_model"
            )
