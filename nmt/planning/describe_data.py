"""The plan's lines about its corpora, its tokens and its stages."""

import json
import math
from collections.abc import Iterator

from nmt.batching.tokenized_corpus import Corpus
from nmt.batching.updates import UpdateStream
from nmt.config.stages import FREEZING_KEYS
from nmt.corpus.cleaning import CleanedText
from nmt.corpus.formats.reading import describe_dropped
from nmt.model.family import family_name
from nmt.planning.job import stream_of
from nmt.planning.plan import Plan
from nmt.planning.sizing import Sizing, gigabytes
from nmt.tokens.characters import listed
from nmt.tokens.directions import listed as directions_listed
from nmt.tokens.units import unit_name

Lines = Iterator[tuple[str, str]]


def data_lines(plan: Plan) -> Lines:
    mixture = plan.stream.mixture
    for read, corpus, share in zip(plan.texts, mixture.corpora, mixture.shares, strict=True):
        dropped = corpus.stats.dropped
        text = f"{corpus.name}: {len(corpus):,} pairs kept, {sum(dropped.values()):,} dropped"
        text += f" ({describe_dropped(dropped)})" if dropped else ""
        if isinstance(read, CleanedText) and (repaired := read.tally.repaired(read.rules)):
            text += f", {repaired:,} repaired"
        if len(mixture.corpora) > 1 and not plan.config.train.stages:
            text += f"; {_drawn(plan.stream, corpus, float(share), plan.last_step)}"
        yield "Data", text
        if counts := corpus.link_counts:
            linked = f"{counts['linked'] / counts['pairs']:.1%} of those have links"
            yield "Alignments", f"{linked}, which count {unit_name(plan.codec.source)}"
    for name, pairs in plan.eval_sets.items():
        followed = f"; best/ follows its {plan.config.eval.metric}" if name == plan.best_set else ""
        every = f", every {steps:,} updates" if (steps := plan.config.eval.steps) else ""
        yield "Validation", f"{name}: {len(pairs):,} pairs{every}{followed}"
    if plan.best_set not in ("", *plan.eval_sets):
        yield "Validation", f"best/ follows the mean of their {plan.config.eval.metric}"
    source, target = plan.codec.source, plan.codec.target
    for known in plan.codec.directions if len(plan.codec.directions) > 1 else ():
        tags = [source.tokens()[i] for i in known[2]] + [target.tokens()[i] for i in known[3]]
        yield "Direction", directions_listed([known]) + f", with {' '.join(tags)}" * bool(tags)
    if augment := plan.config.data.augment:
        yield "Augment", ", ".join(f"{kind} {share:.0%}" for kind, share in augment if share)
    sizes = f"{source.size:,} source and {target.size:,} target tokens"
    yield "Vocabulary", f"{source.size:,} joint subwords" if source is target else sizes
    if plan.added_characters:
        yield "Added", f"characters that the model lacked: {listed(plan.added_characters)}"
    if count := max(map(len, plan.added_tokens.values()), default=0):
        yield "New tokens", f"{count:,}, which train whatever is frozen"
    markup = plan.codec.markup
    if markup.patterns is not None:
        yield (
            "Placeholders",
            f"protected{', also ' * bool(markup.patterns)}{' '.join(markup.patterns)}",
        )
    if markup.glossary:
        yield "Glossary", f"{len(markup.glossary.terms):,} terms"
    if lexicons := plan.codec.lexicons.values():
        words = sum(len(dict(lexicon.terms)) for lexicon in lexicons)
        yield "Lexicon", f"{words:,} words of the corpus, with their translations"
    for side, tokenizer in (("source", source), ("target", target)):
        if prefix := getattr(plan.codec, f"{side}_prefix"):
            yield "Prefix", f"{side}: {' '.join(tokenizer.tokens()[index] for index in prefix)}"
    if family_name(plan.layout.config) == "t5" and not (
        plan.codec.source_prefix or plan.codec.directions[1:]
    ):
        yield "Prefix", "none; T5 knows its tasks by data.source_prefix"


def _drawn(stream: UpdateStream, corpus: Corpus, share: float, steps: int | None) -> str:
    pairs = steps * stream.pairs_per_update if steps else stream.mixture.pairs_per_pass
    times = f"{share * pairs / len(corpus):.1f} times{' in each pass' * (not steps)}"
    return f"{share:.1%} of the mix, read {times}"


def stage_lines(plan: Plan, sizing: Sizing) -> Lines:
    stages, shapes = plan.stage_schedule, plan.layout.shapes
    for number, stage in enumerate(stages.stages):
        if number < stages.number:
            yield f"Stage {number + 1}", f"ended at step {stages.borders[number]:,}"
            continue
        ends = [f"{stage.steps:,} updates"] if stage.steps else []
        ends += ["until early stopping"] * bool(
            stage.early_stopping and plan.config.eval.early_stopping
        )
        frozen = sum(math.prod(shapes[name]) for name in plan.frozen_by_stage[number])
        parts = [" or ".join(ends) or "to the end", f"{frozen:,} parameters frozen"]
        parts += (f"{k} {json.dumps(v)}" for k, v in stage.params.items() if k not in FREEZING_KEYS)
        parts.append(f"about {gigabytes(sizing.later.get(number, sizing.total))}")
        yield f"Stage {number + 1}", ", ".join(parts)
        stream = stream_of(plan, number)
        mixture = stream.mixture
        for text, corpus, share in zip(plan.texts, mixture.corpora, mixture.shares, strict=True):
            if len(plan.texts) > 1:
                yield "", f"{text}: {_drawn(stream, corpus, float(share), stage.steps)}"
