"""A run's memory on its device, part by part."""

import math
from collections.abc import Iterable

from nmt.batching.batch import RowShape
from nmt.config.schema import RunConfig
from nmt.model import memory
from nmt.model.layout import Layout
from nmt.model.quantization import held_bytes, narrow_names
from nmt.model.single_program.memory import StepMemory
from nmt.optim.traits import traits
from nmt.planning.micro_batches import MicroBatch
from nmt.runtime.backend import Backend

_PROGRAM_BYTES = 60_000_000  # on a CPU, for each further shape of row


class Estimate:
    def __init__(
        self, config: RunConfig, layout: Layout, frozen: set[str], backend: Backend, replica: bool
    ) -> None:
        self.config, self.layout, self.frozen, self.backend = config, layout, frozen, backend
        train, self._sizes = config.train, {n: math.prod(s) for n, s in layout.shapes.items()}
        self.step = StepMemory(
            layout, frozen, train.precision, train.frozen_precision, train.recompute
        )
        self.decoding_copies = self.step.decoding_copies
        self._lasting = self._lasting_parts(replica)

    def parts(self, batches: Iterable[MicroBatch], decoded: int, room: int) -> dict[str, int]:
        """Validation decodes as many sentences of `decoded` tokens as `room` has left over."""
        steps = [self._activations(batch.shape, batch.rows) for batch in batches]
        parts, others = dict(self._lasting), self._optimizing_and_saving()
        if self.backend.runtime_bytes:
            parts["runtime"] = self.backend.runtime_bytes + _PROGRAM_BYTES * (len(steps) - 1)
        if decoded:
            others = max(others, self._decoding(decoded, room - sum(parts.values())))
        return parts | {"activations": max(steps), "workspace": max(others - max(steps), 0)}

    def _lasting_parts(self, has_replica: bool) -> dict[str, int]:
        config = self.config
        trained = {n: shape for n, shape in self.layout.shapes.items() if n not in self.frozen}
        sums = 4 * sum(map(math.prod, trained.values()))
        averages = bool(config.train.moving_average_decay or config.params.use_avg_model_params)
        parts = {
            "weights": held_bytes(self.layout, self.frozen, config.train.frozen_precision),
            "gradients": sums,
            "optimizer state": traits(config.params).state_bytes(trained) + sums * averages,
        }
        if has_replica:  # of the trained weights, with their own accumulators
            parts["replica"] = 2 * sums
        if config.eval.is_exporting and self.backend.uses_host_memory:
            parts["export"] = 2 * 4 * sum(self._sizes.values())  # one copy to write, one to check
        return parts

    def _activations(self, shape: RowShape, rows: int) -> int:
        rows *= 2 if self.config.params.rdrop else 1
        is_guided = bool(self.config.params.guided_alignment_type)
        guided = rows * memory.guided_row(self.layout, shape) * is_guided
        if not self.backend.compiles_by_parts:
            return self.step.peak(shape, rows) + guided
        layout, frozen, train = self.layout, self.frozen, self.config.train
        narrow = narrow_names(layout, frozen, train.frozen_precision)
        widened = (n for n in narrow if n == layout.output_matrix or "decoder/layer_0/" in n)
        return (
            rows * memory.training_row(layout, shape, train.recompute, frozen)
            + guided
            + memory.output_loss(layout, frozen)
            + memory.gradients_at_once(layout, frozen)
            + 4 * sum(self._sizes[name] for name in widened)
        )

    def _optimizing_and_saving(self) -> int:
        """These use the room of the activations, and so does compiling."""
        sums, backend = self._lasting["gradients"], self.backend
        largest = 4 * max(size for name, size in self._sizes.items() if name not in self.frozen)
        if not traits(self.config.params).steps_by_weight:
            return backend.compiler_bytes + sums * (1 + backend.compiles_by_parts)
        if not backend.compiles_by_parts:  # one program moves each weight in its place
            return largest // 2
        # The step holds the mean gradients. Saving merges, or reads back, one frozen matrix.
        narrow = narrow_names(self.layout, self.frozen, self.config.train.frozen_precision)
        saved = [self._sizes[name] for name in narrow]
        saved += [3 * self._sizes[name] for name in self.layout.adapters.kernels]
        saved += [2 * self._sizes[rows.table] for rows in self.layout.added_rows]
        return backend.compiler_bytes + max(sums + 2 * largest, 4 * max(saved, default=0))

    def _decoding(self, length: int, room: int) -> int:
        params, length = self.config.params, memory.padded_length(length)
        beams = params.beam_width if params.sampling_topk == 1 else 1
        size = 4 if self.config.train.precision == "float32" else 2
        each = memory.decoding(self.layout, beams, params.maximum_decoding_length, length, size)
        copies = self.step.decoding_copies
        return copies + each * max(
            1, min(self.config.eval.sentences_per_batch(length), (room - copies) // each)
        )
