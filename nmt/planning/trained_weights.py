"""Which weights a run has, and which of them each stage freezes."""

from dataclasses import replace

from nmt.config.model import Architecture
from nmt.config.schema import RunConfig
from nmt.errors import UserError
from nmt.model.added_rows import AddedRows
from nmt.model.layout import Layout
from nmt.model.lora import with_adapters
from nmt.planning.stages import StageSchedule
from nmt.planning.vocabulary import Vocabulary


def plan_weights(
    config: RunConfig, architecture: Architecture, vocabulary: Vocabulary, stages: StageSchedule
) -> tuple[Layout, list[set[str]]]:
    """The layout with its adapters and its new tokens' rows, and each stage's frozen weights."""
    params, codec = config.params, vocabulary.codec
    layout = Layout(stages.architecture(architecture), codec.source.size, codec.target.size)
    frozen = [stages.frozen(number, params, layout) for number in range(len(stages.stages))]
    if params.lora:
        if not config.train.init_from:
            raise UserError("params.lora: adapts a trained model; set train.init_from")
        all_but_adapters = set(layout.shapes)
        layout = with_adapters(layout, params.lora, frozen[0])
        frozen = [all_but_adapters] * len(frozen)
    elif not config.train.init_from:
        if zeroed := sorted(filter(layout.is_zeroed_kernel, set.intersection(*frozen))):
            raise UserError(
                f"model.zero_init_outputs: {zeroed[0]} is frozen, so its sublayer would never add "
                "anything; set the key to false, or train that kernel"
            )

    ids = vocabulary.added_tokens
    tables = {layout.output_matrix: "target"} | {layout.embedding(side): side for side in ids}
    rows = (AddedRows.of(name, ids.get(side, ()), layout.config) for name, side in tables.items())
    return replace(layout, added_rows=tuple(added for added in rows if added.ids)), frozen
