"""A run's memory on its device, part by part."""

import math
from collections.abc import Iterable

from nmt.batching.batch import RowShape
from nmt.model import memory
from nmt.model.quantization import held_bytes, quantized_names
from nmt.optim.traits import traits
from nmt.planning.micro_batches import MicroBatch
from nmt.planning.plan import Plan
from nmt.runtime.backend import Backend

_PROGRAM_BYTES = 60_000_000  # on a CPU, for each further shape of row


class Estimate:
    def __init__(self, plan: Plan, frozen: set[str], backend: Backend) -> None:
        self.config, self.frozen, self.backend = plan.config, frozen, backend
        self.layout, self.whole_layout = plan.trained_layout, plan.layout
        train, layout = plan.config.train, self.layout
        self._sizes = {name: math.prod(shape) for name, shape in layout.shapes.items()}
        self._quantized = quantized_names(layout, frozen, train.frozen_precision)
        self._step = memory.StepMemory(
            layout, frozen, train.precision, train.frozen_precision, train.recompute
        )
        self._whole_sizes = {name: math.prod(shape) for name, shape in plan.layout.shapes.items()}
        self._whole_tables = [self._whole_sizes[name] for name in plan.listed_rows]
        self._lasting = self._lasting_parts(has_replica=plan.backups > 0)

    @property
    def validation_copies(self) -> int:
        """The bytes of the weights that validation holds a second time, in its own precision."""
        if not self.backend.compiles_search:
            return 4 * sum(self._whole_tables)
        tables = self._step.converted_bytes(self.layout.output_matrix)
        if self._whole_tables:
            tables = self._step.activation_bytes * sum(self._whole_tables)
        return tables + self._step.search_kernels()

    def parts(self, batches: Iterable[MicroBatch], decoded: int, room: int) -> dict[str, int]:
        """The bytes of each part, by the names that the plan prints.

        If validation decodes sources of `decoded` tokens, its batch is as large as `room` allows.
        "workspace" is what updating, saving and decoding need beyond the activations' memory.
        """
        steps = [self._activations(batch.shape, batch.rows) for batch in batches]
        parts = dict(self._lasting)
        if self.backend.runtime_bytes:
            parts["runtime"] = self.backend.runtime_bytes + _PROGRAM_BYTES * (len(steps) - 1)
        validating = self.validation_copies if decoded or self._whole_tables else 0
        lent = parts["gradients"]  # they are freed meanwhile
        if decoded:
            validating += self._decoding(decoded, room + lent - sum(parts.values()) - validating)
        between_steps = max(self._updating_and_saving(), validating - lent)
        return parts | {"activations": max(steps), "workspace": max(between_steps - max(steps), 0)}

    def _lasting_parts(self, has_replica: bool) -> dict[str, int]:
        config = self.config
        trained = {n: shape for n, shape in self.layout.shapes.items() if n not in self.frozen}
        trained_bytes = 4 * sum(map(math.prod, trained.values()))
        parts = {
            "weights": held_bytes(self.layout, self.frozen, config.train.frozen_precision),
            "gradients": trained_bytes,
            "optimizer state": traits(config.params).state_bytes(trained),
        }
        if config.train.moving_average_decay or config.params.use_avg_model_params:
            parts["optimizer state"] += trained_bytes
        if has_replica:  # with its own sums of gradients
            parts["replica"] = 2 * trained_bytes
        if config.eval.is_exporting and self.backend.uses_host_memory:
            model_bytes = 4 * sum(self._whole_sizes.values())
            parts["export"] = 2 * model_bytes  # one copy to write, one to check
        return parts

    def _activations(self, shape: RowShape, rows: int) -> int:
        """The peak of one micro-batch's forward and backward pass."""
        layout, frozen, params = self.layout, self.frozen, self.config.params
        if params.rdrop:
            rows *= 2
        guided = rows * memory.guided_row(layout, shape) if params.guided_alignment_type else 0
        if not self.backend.compiles_by_parts:
            return self._step.peak(shape, rows) + guided
        in_use = [
            n for n in self._quantized if n == layout.output_matrix or "decoder/layer_0/" in n
        ]
        return (
            rows * memory.training_row(layout, shape, self.config.train.recompute, frozen)
            + guided
            + memory.training_step(layout, frozen)
            + 4 * sum(self._sizes[name] for name in in_use)  # dequantized
        )

    def _updating_and_saving(self) -> int:
        """The most that compiling, the optimizer's step or saving a checkpoint needs."""
        gradients, backend = self._lasting["gradients"], self.backend
        if not traits(self.config.params).steps_by_weight:
            return backend.compiler_bytes + gradients * (2 if backend.compiles_by_parts else 1)
        largest = 4 * max(size for name, size in self._sizes.items() if name not in self.frozen)
        if not backend.compiles_by_parts:  # a single program updates each weight in place
            return largest // 2
        # The step holds the mean gradients. Saving merges, or reads back, one frozen matrix.
        saved = [self._sizes[name] for name in self._quantized]
        saved += [3 * self._sizes[name] for name in self.layout.adapters.kernels]
        saved += [2 * self._whole_sizes[rows.table] for rows in self.layout.added_rows]
        saved += self._whole_tables
        return backend.compiler_bytes + max(gradients + 2 * largest, 4 * max(saved, default=0))

    def _decoding(self, length: int, room: int) -> int:
        """Validation's compiled search, over as many sources of `length` as fit in `room`."""
        params, length = self.config.params, memory.padded_length(length)
        beams = params.beam_width if params.sampling_topk == 1 else 1
        per_sentence = memory.decoding(
            self.whole_layout,
            beams,
            params.maximum_decoding_length,
            length,
            self._step.activation_bytes,
        )
        most = self.config.eval.sentences_per_batch(length)
        return per_sentence * max(1, min(most, room // per_sentence))
