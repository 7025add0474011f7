"""Opens a run's corpora: one text for each direction of each."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from nmt.config.corpora import TextFiles
from nmt.config.data import DataConfig
from nmt.corpus.cleaning import cleaned
from nmt.corpus.pairs import Pair, ParallelText
from nmt.corpus.synthetic import made_side


@dataclass(frozen=True)
class ReversedText(ParallelText):
    """The second direction of a corpus with `both_directions`."""

    forward: ParallelText = field(kw_only=True)

    def __iter__(self) -> Iterator[Pair]:
        return (Pair(target, source, weight) for source, target, weight in self.forward)

    @property
    def left_out(self) -> Counter[str]:
        return self.forward.left_out

    @property
    def fingerprint(self) -> list[object]:
        return [self.forward.fingerprint, "reversed"]

    @property
    def label(self) -> str:
        return f"{self.name}.reversed"


def training_texts(data: DataConfig, locate: Callable[[str], str] | None) -> list[ParallelText]:
    """`locate` finds the model that writes a side. Without it, such corpora are left out."""
    texts: list[ParallelText] = []
    for name, corpus in data.all_corpora.items():
        own, files = data.for_corpus(corpus), corpus.files
        if corpus.maker:
            if not locate:
                continue
            paths = files.paths[0], made_side(name, corpus, own, locate(corpus.maker))
            files = TextFiles(paths if corpus.distill else paths[::-1], files.weights)
        text = ParallelText(files, own, name)
        if own.clean:
            text = cleaned(text, data)
        texts.append(text)
        if corpus.both_directions:
            texts.append(ReversedText(files, own.reversed_direction, name, forward=text))
    return texts


def as_read(texts: Sequence[ParallelText]) -> list[ParallelText]:
    """Returns each corpus once, without its reversed direction."""
    return [text for text in texts if not isinstance(text, ReversedText)]


def mixing_weights(
    data: DataConfig,
    texts: Sequence[ParallelText],
    sizes: Sequence[int],
    of_stage: Mapping[str, float] = {},
) -> list[float]:
    """Returns each text's unnormalised share of the draws. `of_stage` overrides weights."""
    corpora = data.all_corpora
    weights = [of_stage.get(text.name, corpora[text.name].weight) for text in texts]
    if data.train_files_shares:
        return weights
    if data.temperature == 1:
        return [weight * size for weight, size in zip(weights, sizes, strict=True)]
    # Rounded, since powers differ in their last place between machines.
    largest = max(sizes) or 1
    evened = (float(f"{(size / largest) ** (1 / data.temperature):.6g}") for size in sizes)
    return [weight * size for weight, size in zip(weights, evened, strict=True)]
