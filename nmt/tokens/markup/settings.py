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

_MAX_TERMS, _MAX_LENGTH = 500_000, 200


def markup_of(data: DataConfig, codec: Codec | None = None) -> Markup:
    """The codec's markup, updated by the keys that are given. New terms override stored ones."""
    stored = codec.markup if codec else Markup()
    patterns = stored.patterns if data.placeholders is None else data.placeholder_patterns
    if not data.glossary:
        return Markup(patterns, stored.glossary)
    data = data.for_eval_set("")  # the corpora's languages choose the glossary's columns
    if codec and codec.directions and not data.target_language:  # or else the model's do
        source, target = codec.directions[0].languages
        source = data.source_language or source
        data = data.model_copy(update={"source_language": source, "target_language": target})
    return Markup(patterns, (stored.glossary or Glossary()).overridden_by(read_glossary(data)))


def with_markup(codec: Codec, data: DataConfig) -> Codec:
    """Applies `markup_of` to a trained model, and warns of what it was not trained to use."""
    stored, markup = codec.markup, markup_of(data, codec)
    if stored.patterns is None and markup.patterns is not None:
        warn("data.placeholders protects nothing in this model, which was trained without that key")
        markup = replace(markup, patterns=None)
    if stored.glossary is None and markup.glossary is not None:
        warn("the glossary only counts for scores: this model was trained without data.glossary")
        markup = replace(markup, glossary=None)
    elif data.glossary and markup.glossary and not codec.markup_in_use.carried:
        terms = [target for _, target in markup.glossary.terms]
        for term, ids in zip(terms, codec.target.encode(terms), strict=True):
            if codec.target.unknown_id in ids:
                warn(f"data.glossary: the model lacks a character of {term!r}, so cannot write it")
                break
    return replace(codec, markup=markup)


def read_glossary(data: DataConfig) -> Glossary:
    if isinstance(data.glossary, dict):
        return Glossary((term.strip(), other.strip()) for term, other in data.glossary.items())
    reading = data.model_copy(update={"columns": (), "placeholders": None})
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
