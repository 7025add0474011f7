"""The plan's lines about its corpora, its tokens and its stages."""

import json
import math
from collections.abc import Iterator, Sequence

from nmt.batching.updates import UpdateStream
from nmt.config.stages import FREEZING_KEYS
from nmt.corpus.cleaning import CleanedText
from nmt.corpus.dropped import describe_dropped
from nmt.model.family import family_name
from nmt.planning.plan import Plan
from nmt.planning.sizing import Sizing, gigabytes
from nmt.tokens.characters import listed
from nmt.tokens.codec import Codec
from nmt.tokens.directions import listed as directions_listed
from nmt.tokens.tokenizer import Tokenizer
from nmt.tokens.units import unit_name

Lines = Iterator[tuple[str, str]]  # labels and texts


def data_lines(plan: Plan) -> Lines:
    yield from _corpora(plan)
    yield from _validation(plan)
    yield from _directions(plan.codec)
    if augmenter := plan.stream.mixture.augmenter:
        yield "Augment", ", ".join(f"{k} {share:.0%}" for k, share in augmenter.shares if share)
    if plan.config.params.guided_alignment_type and not plan.config.reads_alignments:
        yield "Alignments", "learned from the corpus, to guide attention"
    yield from _vocabulary(plan)
    yield from _markup(plan.codec)
    yield from _prefixes(plan)


def stage_lines(plan: Plan, sizing: Sizing) -> Lines:
    stages, shapes = plan.stage_schedule, plan.layout.shapes
    for number, stage in enumerate(stages.stages):
        if number < stages.number:
            yield f"Stage {number + 1}", f"ended at step {stages.borders[number]:,}"
            continue
        ends = [f"{stage.steps:,} updates"] if stage.steps else []
        if stage.early_stopping and plan.config.eval.early_stopping:
            ends.append("until early stopping")
        frozen = sum(math.prod(shapes[name]) for name in plan.frozen_by_stage[number])
        parts = [" or ".join(ends) or "to the end", f"{frozen:,} parameters frozen"]
        parts += (f"{k} {json.dumps(v)}" for k, v in stage.params.items() if k not in FREEZING_KEYS)
        parts.append(f"about {gigabytes(sizing.later_stages.get(number, sizing.total))}")
        yield f"Stage {number + 1}", ", ".join(parts)
        if len(plan.texts) > 1:
            stream = plan.stream_of(number)
            for index, text in enumerate(plan.texts):
                yield "", f"{text}: {_share_of_mix(stream, index, stage.steps)}"


def _corpora(plan: Plan) -> Lines:
    corpora = plan.stream.mixture.corpora
    for index, (text, corpus) in enumerate(zip(plan.texts, corpora, strict=True)):
        dropped = corpus.stats.dropped
        line = f"{corpus.name}: {len(corpus):,} pairs kept, {sum(dropped.values()):,} dropped"
        if dropped:
            line += f" ({describe_dropped(dropped)})"
        repaired = isinstance(text, CleanedText) and text.tally.repaired(text.rules)
        if repaired:
            line += f", {repaired:,} repaired"
        if len(corpora) > 1 and not plan.config.train.stages:
            line += f"; {_share_of_mix(plan.stream, index, plan.last_step)}"
        yield "Data", line
        if counts := corpus.link_counts:
            linked = f"{counts['linked'] / counts['pairs']:.1%} of those have links"
            yield "Alignments", f"{linked}, which count {unit_name(plan.codec.source)}"


def _share_of_mix(stream: UpdateStream, index: int, steps: int | None) -> str:
    mixture = stream.mixture
    share = float(mixture.shares[index])
    pairs = steps * stream.pairs_per_update if steps else mixture.pairs_per_pass
    text = f"{share:.1%} of the mix, read {share * pairs / len(mixture.corpora[index]):.1f} times"
    return text if steps else f"{text} in each pass"


def _validation(plan: Plan) -> Lines:
    config = plan.config.eval
    every = f", every {config.steps:,} updates" if config.steps else ""
    for name, pairs in plan.eval_sets.items():
        followed = f"; best/ follows its {config.metric}" if name == plan.best_set else ""
        yield "Validation", f"{name}: {len(pairs):,} pairs{every}{followed}"
    if not plan.eval_sets:
        yield "Validation", "none, and so no best/; set data.eval_file or data.hold_out"
    if plan.best_set not in ("", *plan.eval_sets):
        yield "Validation", f"best/ follows the mean of their {config.metric}"


def _directions(codec: Codec) -> Lines:
    if len(codec.directions) < 2:
        return
    for direction in codec.directions:
        tags = _spelled(codec.source, direction.source_prefix)
        tags += _spelled(codec.target, direction.target_prefix)
        text = directions_listed([direction])
        yield "Direction", f"{text}, with {' '.join(tags)}" if tags else text


def _vocabulary(plan: Plan) -> Lines:
    source, target = plan.codec.source, plan.codec.target
    if source is target:
        marks = ", with case marks" if source.marks_case else ""
        yield "Vocabulary", f"{source.size:,} joint subwords{marks}"
    else:
        yield "Vocabulary", f"{source.size:,} source and {target.size:,} target tokens"
    if plan.added_characters:
        yield "Added", f"characters that the model lacked: {listed(plan.added_characters)}"
    if count := max(map(len, plan.added_tokens.values()), default=0):
        yield "New tokens", f"{count:,}, which train whatever is frozen"


def _markup(codec: Codec) -> Lines:
    patterns, glossary = codec.markup.patterns, codec.markup.glossary
    if patterns is not None:
        yield "Placeholders", f"protected, also {' '.join(patterns)}" if patterns else "protected"
    if glossary:
        yield "Glossary", f"{len(glossary.terms):,} terms"
    if codec.lexicons:
        words = sum(len(dict(lexicon.terms)) for lexicon in codec.lexicons.values())
        yield "Lexicon", f"{words:,} words of the corpus, with their translations"


def _prefixes(plan: Plan) -> Lines:
    codec = plan.codec
    if codec.source_prefix:
        yield "Prefix", f"source: {' '.join(_spelled(codec.source, codec.source_prefix))}"
    if codec.target_prefix:
        yield "Prefix", f"target: {' '.join(_spelled(codec.target, codec.target_prefix))}"
    has_task = codec.source_prefix or len(codec.directions) > 1
    if family_name(plan.layout.config) == "t5" and not has_task:
        yield "Prefix", "none; T5 knows its tasks by data.source_prefix"


def _spelled(tokenizer: Tokenizer, ids: Sequence[int]) -> list[str]:
    tokens = tokenizer.tokens()
    return [tokens[index] for index in ids]
