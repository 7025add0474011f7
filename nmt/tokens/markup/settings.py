"""From the config's keys to a codec's markup."""

from dataclasses import replace

from nmt.config.corpora import TextFiles
from nmt.config.data import DataConfig
from nmt.console import warn
from nmt.corpus.pairs import ParallelText
from nmt.errors import UserError
from nmt.tokens.codec import Codec
from nmt.tokens.markup.markup import Markup
from nmt.tokens.markup.terms import Glossary
from nmt.tokens.pieces import Pieces

_MAX_TERMS, _MAX_LENGTH = 500_000, 200


def markup_of(data: DataConfig, codec: Codec | None = None) -> Markup:
    """The codec's markup, updated by the keys that are given. New terms override stored ones."""
    markup = stored = codec.markup if codec else Markup()
    if data.placeholders != "auto":
        markup = replace(stored, patterns=data.placeholder_patterns)
    if codec and stored.patterns is None and markup.patterns is not None:
        # A pretrained model copies letters already. New tokens would need their own training.
        markup = replace(markup, uses_letters=isinstance(codec.source, Pieces))
    if not data.glossary:
        return markup
    data = data.for_eval_set("")  # the corpora's languages choose the glossary's columns
    if codec and codec.directions and not data.target_language:  # or else the model's do
        source, target = codec.directions[0].languages
        source = data.source_language or source
        data = data.model_copy(update={"source_language": source, "target_language": target})
    return replace(
        markup, glossary=(stored.glossary or Glossary()).overridden_by(read_glossary(data))
    )


def with_markup(codec: Codec, data: DataConfig) -> Codec:
    """Applies `markup_of` to a trained model, and warns of what it was not trained to use."""
    stored, markup = codec.markup, markup_of(data, codec)
    if stored.patterns is None and markup.patterns is not None:
        markup = replace(markup, uses_letters=True)  # it has no markers
    if stored.glossary is None and markup.glossary is not None:
        warn("the glossary only counts for scores: this model was trained without data.glossary")
        markup = replace(markup, glossary=None)
    return replace(codec, markup=markup)


def read_glossary(data: DataConfig) -> Glossary:
    if isinstance(data.glossary, dict):
        return Glossary((term.strip(), other.strip()) for term, other in data.glossary.items())
    reading = data.model_copy(update={"columns": (), "placeholders": False})
    terms = []
    for source, target, _ in ParallelText(TextFiles((str(data.glossary),)), reading):
        if max(len(source), len(target)) > _MAX_LENGTH:
            raise UserError(
                f"{data.glossary}: {source[:40]!r} is over {_MAX_LENGTH} characters on one side; "
                "a glossary has terms, and data.train_file takes sentences"
            )
        if source and target:
            terms.append((source, target))
        if len(terms) > _MAX_TERMS:
            raise UserError(f"{data.glossary}: has over {_MAX_TERMS:,} terms; keep fewer")
    if not terms:
        raise UserError(f"{data.glossary}: has no term; give each one beside its translation")
    return Glossary(terms)
