"""t5-small in a plain `transformers` loop on PyTorch, with grouped lengths and fused AdamW."""

import json
import random
import sys
import time
from importlib import import_module

from nmt.text import read_lines

_WARM_UP = 2
_GROUPED_BATCHES = 50  # are sorted by length together, as `group_by_length` does


def main(source_file: str, target_file: str, prefix: str, size: int, steps: int, way: str) -> None:
    torch, transformers = map(import_module, ("torch", "transformers"))
    tokenizer = transformers.AutoTokenizer.from_pretrained("google-t5/t5-small")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small").train()
    if way == "frozen":
        for part in (model.encoder, model.shared):
            part.requires_grad_(False)
        model.encoder.eval()  # no dropout there, as in ours
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trained, 5e-4, fused=True)

    sources, targets = (list(read_lines(file)) for file in (source_file, target_file))
    pairs = [(prefix + s.strip(), t.strip()) for s, t in zip(sources, targets, strict=True)]
    group = random.Random(1).sample(pairs, _GROUPED_BATCHES * size)
    group.sort(key=lambda pair: len(tokenizer(pair[1]).input_ids))
    tokens, seconds = 0, 0.0
    for step in range(-_WARM_UP, steps):
        start = size * int((max(step, 0) + 0.5) / steps * _GROUPED_BATCHES)  # short to long
        lines, references = map(list, zip(*group[start : start + size], strict=True))
        batch = tokenizer(lines, text_target=references, padding=True, return_tensors="pt")
        batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
        started = time.perf_counter()
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        print(f"step {step + _WARM_UP + 1}", flush=True)
        if step >= 0:
            seconds += time.perf_counter() - started
            tokens += int((batch["labels"] >= 0).sum())
    print(json.dumps({"tokens_per_second": tokens / seconds}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]), int(sys.argv[5]), sys.argv[6])
