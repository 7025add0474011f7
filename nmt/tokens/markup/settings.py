"""From the config's keys to a codec's markup."""

from dataclasses import replace

from nmt.config.data import DataConfig, TextFiles
from nmt.console import warn
from nmt.corpus.pairs import ParallelText
from nmt.errors import UserError
from nmt.tokens.codec import Codec
from nmt.tokens.markup.markup import Markup
from nmt.tokens.markup.terms import Glossary

_MOST_TERMS, _LONGEST_TERM = 500_000, 200


def markup_of(data: DataConfig, codec: Codec | None = None) -> Markup:
    """A key that is not given leaves what the model has. New terms join its own, and win."""
    stored = codec.markup if codec else Markup()
    patterns = stored.patterns if data.placeholders is None else data.placeholder_patterns
    if not data.glossary:
        return Markup(patterns, stored.glossary)
    data = data.for_eval_set("")  # with the corpora's languages, or else the model's
    for known in codec.directions[:1] if codec and not data.target_language else ():
        source = data.source_language or known.source
        data = data.model_copy(update={"source_language": source, "target_language": known.target})
    return Markup(patterns, (stored.glossary or Glossary()).overridden_by(read_glossary(data)))


def with_markup(codec: Codec, data: DataConfig) -> Codec:
    """For a trained model, which can use only what it has learned."""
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
        return Glossary(
            (source.strip(), target.strip()) for source, target in data.glossary.items()
        )
    keys = {"columns": (), "placeholders": None}
    terms = []
    for source, target, _ in ParallelText(
        TextFiles((str(data.glossary),)), data.model_copy(update=keys)
    ):
        if max(len(source), len(target)) > _LONGEST_TERM:
            raise UserError(
                f"{data.glossary}: {source[:40]!r} is over {_LONGEST_TERM} characters on one side; "
                "a glossary has terms, and data.train_file takes sentences"
            )
        terms += [(source, target)] if source and target else []
        if len(terms) > _MOST_TERMS:
            raise UserError(f"{data.glossary}: has over {_MOST_TERMS:,} terms; keep fewer")
    if not terms:
        raise UserError(f"{data.glossary}: has no term; give each one beside its translation")
    return Glossary(terms)
