"""The keys of `params.horovod`: OpenNMT-tf v1's and DeepXDE's."""

from collections.abc import Iterator
from typing import Literal

from nmt.optim.options import Count, Options, Problem


class HorovodOptions(Options):
    """Without a key, workers and micro-batches combine as `gradient_reduction` says."""

    compression: Literal["none", "fp16"] = "none"
    average_gradients: bool | None = None
    op: Literal["Average", "Sum", "Adasum"] | None = None
    backward_passes_per_step: Count = 1
    average_aggregated_gradients: bool | None = None

    def factor(self, workers: int, micro_batches: int, sums: bool) -> float:
        """The factor that gives the gradient that these keys ask for.

        It applies to the mean over all workers' micro-batches or, with `sums`, to their sum.
        """
        averages_workers = self.average_gradients if self.op is None else self.op != "Sum"
        factor = 1.0
        for count, averages in (
            (workers, averages_workers),
            (micro_batches, self.average_aggregated_gradients),
        ):
            if sums and averages:
                factor *= 1 / count
            elif not sums and averages is False:
                factor *= count
        return factor

    def conflicts(self) -> Iterator[Problem]:
        if self.op and self.average_gradients not in (None, self.op != "Sum"):
            yield Problem(("average_gradients",), f"contradicts op: {self.op}; keep one")
