"""Opens a run's corpora: one text for each direction of each."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from nmt.config.data import DataConfig, TextFiles
from nmt.corpus.cleaning import CleanedText
from nmt.corpus.pairs import Pair, ParallelText
from nmt.corpus.synthetic import made_side


@dataclass(frozen=True)
class ReversedText(ParallelText):
    forward: ParallelText = field(kw_only=True)

    def __iter__(self) -> Iterator[Pair]:
        return (Pair(target, source, weight) for source, target, weight in self.forward)

    @property
    def left_out(self) -> Counter[str]:
        return self.forward.left_out

    @property
    def identity(self) -> list[object]:
        return [self.forward.identity, "reversed"]

    @property
    def label(self) -> str:
        return f"{self.name}.reversed"


def training_texts(data: DataConfig, with_synthetic: bool = True) -> list[ParallelText]:
    """A side that a model must write is made now, unless the cache has it."""
    texts: list[ParallelText] = []
    for name, corpus in data.all_corpora.items():
        own, files = data.for_corpus(corpus), corpus.files
        if corpus.maker:
            if not with_synthetic:
                continue
            paths = files.paths[0], made_side(name, corpus, own)
            files = TextFiles(paths if corpus.distill else paths[::-1], files.weights)
        texts.append(text := (CleanedText if own.clean else ParallelText)(files, own, name, data))
        if corpus.both_directions:
            texts.append(ReversedText(files, own.reversed_direction, name, data, forward=text))
    return texts


def as_read(texts: Sequence[ParallelText]) -> list[ParallelText]:
    """Each corpus once."""
    return [text for text in texts if not isinstance(text, ReversedText)]


def mixing_weights(
    data: DataConfig,
    texts: Sequence[ParallelText],
    sizes: Sequence[int],
    of_stage: Mapping[str, float] = {},
) -> list[float]:
    """In proportion to how often each text is drawn from."""
    corpora = data.all_corpora
    names = (text.name or str(number) for number, text in enumerate(texts, 1))
    weights = [of_stage.get(name, corpora[name].weight) for name in names]
    if data.train_files_shares:
        return weights
    if data.temperature == 1:
        return [weight * size for weight, size in zip(weights, sizes, strict=True)]
    # Rounded, since powers differ in their last place between machines.
    evened = (
        float(f"{(size / (max(sizes) or 1)) ** (1 / data.temperature):.6g}") for size in sizes
    )
    return [weight * size for weight, size in zip(weights, evened, strict=True)]
