"""Makes small random models with `transformers`, and records what it computes with them.

To renew the archive: python -m tests.interop.make_hub_models
"""

import io
import json
import tarfile
import tempfile
from pathlib import Path

import sentencepiece
import torch
import transformers

from tests.interop import hub_models
from tests.interop.helpers import LENGTH
from tests.interop.hub_models import PAIRS, PREFIXES, SOURCES

_SHAPE = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 2, "max_position_embeddings": 512}
_SHAPE |= {
    f"{s}coder_{k}": v for s in ("en", "de") for k, v in (("attention_heads", 2), ("ffn_dim", 24))
}


def build(name, folder):
    folder.mkdir(parents=True)
    torch.manual_seed(3)
    builder = {"marian": _marian, "m2m100": _m2m100, "nllb": _nllb, "mt5": _mt5}[name.split("-")[0]]
    model, tokenizer = builder(folder, *["apart"] * name.endswith("apart"))
    with torch.no_grad():  # so that no bias is zero, no gain is one, and outputs vary
        for key, tensor in model.state_dict(keep_vars=True).items():
            if "embed_positions" not in key:
                is_plain = name == "mt5" or "embed" in key or "shared" in key or "bias" in key
                tensor += (0.05 if is_plain else 0.4) * torch.randn_like(tensor)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def save_again(source, folder, words=(), **settings):
    """As `transformers` 5 saves a model after tuning it: T5 and NLLB get only tokenizer.json."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(source, **settings)
    tokenizer.add_tokens(list(words))
    tokenizer(SOURCES, padding=True, truncation=True, max_length=4)  # which it saves too
    tokenizer.save_pretrained(folder)
    transformers.AutoModelForSeq2SeqLM.from_pretrained(source).save_pretrained(folder)
    return folder


def outputs(source, prefixes, pairs):
    """For each pair: its ids, the logits of its target, and the greedy translation."""
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(source).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    opening, forced = prefixes.get("source_prefix", "").strip(), []
    if "target_prefix" in prefixes:  # then the tokenizer adds the source's tag itself
        opening, forced = "", tokenizer.convert_tokens_to_ids([prefixes["target_prefix"]])
    found = []
    for line, target in pairs:
        inputs = tokenizer(f"{opening} {line}".strip(), text_target=target, return_tensors="pt")
        with torch.no_grad():
            logits = model(**inputs).logits[0].numpy()
        generated = model.generate(
            inputs.input_ids,
            num_beams=1,
            max_new_tokens=LENGTH + len(forced),
            forced_bos_token_id=forced[0] if forced else None,
        )
        ids = {"source": inputs.input_ids[0], "target": inputs.labels[0], "greedy": generated[0]}
        found.append({key: value.tolist() for key, value in ids.items()} | {"logits": logits})
    return found


def tokens(source, lines):
    """The lines' ids without and with their frame, and what they decode to."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    ids = tokenizer(lines, add_special_tokens=False).input_ids
    texts = tokenizer.batch_decode(
        ids, skip_special_tokens=True, clean_up_tokenization_spaces=False
    )
    return {"ids": ids, "framed": tokenizer(lines).input_ids, "texts": [t.strip() for t in texts]}


def write_archive(root):
    found = {hub_models.T5: outputs(hub_models.T5, hub_models.T5_PREFIX, hub_models.CAPTIONS)}
    for name, prefixes in PREFIXES.items():
        save_again(build(name, root / name), root / f"{name}-saved")
        found[name] = outputs(root / name, prefixes, hub_models.EXAMPLES)
    for examples in found.values():
        for example in examples:  # the last positions depend on all the others
            example["logits"] = example["logits"][-2:, :256].astype(float).round(6).tolist()
    save_again(root / "nllb", root / "nllb-legacy", legacy_behaviour=True)
    save_again(root / "mt5", root / "mt5-words", hub_models.ADDED_WORDS)
    lines = dict.fromkeys(("nllb-saved", "nllb-legacy", "mt5-saved"), hub_models.ODD_LINES)
    lines["mt5-words"] = hub_models.LINES_WITH_WORDS
    tokenized = {name: tokens(root / name, lines[name]) for name in lines}
    (root / "recorded.json").write_text(json.dumps({"outputs": found, "tokens": tokenized}))
    with tarfile.open(hub_models.ARCHIVE, "w:xz") as archive:
        for path in sorted(root.iterdir()):
            archive.add(path, path.name)


def _sentencepiece(path, sides, **options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([pair[side] for pair in PAIRS for side in sides]),
        model_writer=model,
        vocab_size=120,
        minloglevel=2,
        num_threads=1,
        **options,
    )
    path.write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return processor.id_to_piece(list(range(3, 120)))


def _vocabulary(path, tokens):
    path.write_text(json.dumps({token: i for i, token in enumerate(dict.fromkeys(tokens))}))
    return str(path)


def _marian(folder, apart=False):
    source, target = (
        _sentencepiece(folder / f"{s}.spm", [i]) for i, s in enumerate(("source", "target"))
    )
    keys = {}
    if apart:
        vocabulary = _vocabulary(folder / "vocab.json", ["</s>", "<unk>", "<pad>", *source])
        file = _vocabulary(folder / "target_vocab.json", ["</s>", "<unk>", "<pad>", *target, "ß"])
        keys = {"target_vocab_file": file, "separate_vocabs": True}
    else:
        tokens = ["</s>", "<unk>", *sorted(source + target), ">>de<<", ">>fr<<", "<pad>"]
        vocabulary = _vocabulary(folder / "vocab.json", tokens)
    models = (str(folder / f"{side}.spm") for side in ("source", "target"))
    tokenizer = transformers.MarianTokenizer(*models, vocabulary, **keys)
    config = transformers.MarianConfig(
        vocab_size=len(tokenizer.encoder),
        decoder_vocab_size=len(tokenizer.decoder),
        share_encoder_decoder_embeddings=not apart,
        pad_token_id=tokenizer.pad_token_id,
        decoder_start_token_id=tokenizer.pad_token_id,
        eos_token_id=0,
        forced_eos_token_id=None,
        activation_function="swish",
        scale_embedding=True,
        **_SHAPE,
    )
    model = transformers.MarianMTModel(config)
    model.generation_config.bad_words_ids = [[tokenizer.pad_token_id]]  # as Opus-MT's has
    return model, tokenizer


def _m2m100(folder):
    pieces = _sentencepiece(folder / "sentencepiece.bpe.model", [0, 1], model_type="bpe")
    vocabulary = _vocabulary(
        folder / "vocab.json", ["<s>", "<pad>", "</s>", "<unk>", *sorted(pieces)]
    )
    tokenizer = transformers.M2M100Tokenizer(
        vocabulary, str(folder / "sentencepiece.bpe.model"), "en", "de"
    )
    return _m2m100_model(len(pieces) + 4 + 100 + 8), tokenizer


def _nllb(folder):
    """The files of the published models: the tags are only listed, and there is no vocab.json."""
    pieces = _sentencepiece(folder / "sentencepiece.bpe.model", [0, 1], model_type="bpe")
    tags = ["deu_Latn", "eng_Latn", "fra_Latn"]
    tokenizer = transformers.NllbTokenizer.from_pretrained(
        folder, extra_special_tokens=tags, src_lang="eng_Latn", tgt_lang="deu_Latn"
    )
    return _m2m100_model(len(pieces) + 4 + len(tags) + 3), tokenizer


def _m2m100_model(size):
    config = transformers.M2M100Config(vocab_size=size, **_SHAPE)
    return transformers.M2M100ForConditionalGeneration(config)


def _mt5(folder):
    _sentencepiece(folder / "spiece.model", [0, 1], pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    tokenizer = transformers.T5Tokenizer.from_pretrained(folder, extra_ids=0)
    shape = {"d_model": 16, "d_kv": 4, "num_heads": 3, "d_ff": 24, "num_layers": 2}
    model = transformers.MT5ForConditionalGeneration(
        transformers.MT5Config(vocab_size=128, **shape)
    )
    model.lm_head.weight = torch.nn.Parameter(torch.randn(128, 16) / 4)  # untied, as published
    return model, tokenizer


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_archive(Path(folder))
