"""Other tools' tokenizer files name the paths that they were made from. Ours must not."""

import json
import re

from nmt.tokens.tokenizer import Files

_PATH_KEY = re.compile(r"_?name_or_path|vocab|\w+_(file|spm|dir)")  # as `transformers` saves them


def without_paths(files: Files) -> Files:
    """Cleans SentencePiece models and Hugging Face configs. Clean files keep their bytes."""
    cleaned = dict(files)
    for name, content in files.items():
        if name.endswith("config.json"):
            cleaned[name] = _clean_config(content)
        elif name.endswith((".model", ".sp_model", ".spm")):
            cleaned[name] = clean_sentencepiece(content)
    return cleaned


def _clean_config(content: bytes) -> bytes:
    keys = json.loads(content)
    kept = {key: value for key, value in keys.items() if not _PATH_KEY.fullmatch(key)}
    return content if kept == keys else json.dumps(kept, indent=1).encode()


def clean_sentencepiece(model: bytes) -> bytes:
    """The trainer records its files' names, and may keep sentences to test itself with."""
    from sentencepiece import sentencepiece_model_pb2

    given = sentencepiece_model_pb2.ModelProto.FromString(model)
    # Copied by name, since not every release knows the field with the sentences.
    fields = {field.name: value for field, value in given.ListFields()}
    fields.pop("self_test_data", None)
    proto = sentencepiece_model_pb2.ModelProto(**fields)
    for field, value in proto.trainer_spec.ListFields():
        if value and field.name in ("input", "model_prefix", "seed_sentencepieces_file"):
            proto.trainer_spec.ClearField(field.name)
    if proto.HasField("trainer_spec"):
        proto.trainer_spec.DiscardUnknownFields()  # an older release does not know the last one
    for spec in (proto.normalizer_spec, proto.denormalizer_spec):
        if spec.normalization_rule_tsv:
            spec.ClearField("normalization_rule_tsv")
    return model if proto.ByteSize() == given.ByteSize() else proto.SerializeToString()
