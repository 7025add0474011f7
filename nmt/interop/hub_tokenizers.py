"""Makes a codec from a Hugging Face model's tokenizer files."""

import json
from pathlib import Path
from typing import Any

from nmt.errors import UserError
from nmt.interop.hub_files import CONFIG, GENERATION, TOKENIZER, TOKENIZER_CONFIG, read_json
from nmt.tokens.codec import Codec
from nmt.tokens.pieces import TAG, Pieces, is_text, load_tokenizer_json
from nmt.tokens.storage import read_file
from nmt.tokens.subwords import load_sentencepiece

_VOCABULARIES = "special_tokens_map.json", "added_tokens.json", "vocab.json", "target_vocab.json"
SMALL_FILES = CONFIG, GENERATION, TOKENIZER, TOKENIZER_CONFIG, *_VOCABULARIES
_FAIRSEQ_MODEL = "sentencepiece.bpe.model"
# In the order of their ids, which follow vocab.json's. The files need not list them.
_M2M100_LANGUAGES = {
    "m2m100": (
        "af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd "
        "gl gu ha he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg "
        "mk ml mn mr ms my ne nl no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw "
        "ta th tl tn tr uk ur uz vi wo xh yi yo zh zu "
    ),
    "wmt21": "en ha is ja cs ru zh de",
}
# These frame a sentence by their own rule, whatever tokenizer.json says.
_FRAMING_CLASSES = ("T5Tokenizer", "MT5Tokenizer", "NllbTokenizer")

Numbered = dict[int, str]  # tokens by id


def read_codec(folder: Path, config: dict[str, Any]) -> Codec:
    kind, size = config["model_type"], config.get("vocab_size", 0)
    end = config.get("eos_token_id", {"marian": 0, "m2m_100": 2}.get(kind, 1))
    start = config.get("decoder_start_token_id", end if kind == "m2m_100" else 0)
    settings = read_json(folder / TOKENIZER_CONFIG, optional=True)

    def tokenizer(name: str, tokens: Numbered, rows: int, needs_tag: bool) -> Pieces:
        vocabulary = _vocabulary(folder, _with_added_tokens(folder, tokens, settings), rows)
        added = set(filter(is_text, set(vocabulary) - set(tokens.values())))
        words = sorted(added - set(_pieces(folder, name))) if added and name != TOKENIZER else []
        model = _plain_tokenizer_json(folder) if name == TOKENIZER else _model(folder, name)
        # Marian starts a target with `<pad>`, whose embedding is zero. An export still keeps that
        # token, because tuning may move the embedding, and a bias keeps it out of the output.
        never_output = (start,) if kind == "marian" else ()
        ids = start, end, never_output
        return Pieces(model, name, vocabulary, *ids, needs_tag, added_words=tuple(words))

    tags_last = False
    if kind == "marian":
        tokens = _read_tokens(folder / "vocab.json")
        tags = [token for token in tokens.values() if token[:2] == ">>" and token[-2:] == "<<"]
        source = tokenizer("source.spm", tokens, size, needs_tag=len(tags) > 1)
        if settings.get("separate_vocabs"):
            tokens, size = _read_tokens(folder / "target_vocab.json"), config["decoder_vocab_size"]
        target = tokenizer("target.spm", tokens, size, needs_tag=False)
    elif kind == "m2m_100" and (folder / "vocab.json").exists():
        tokens = _read_tokens(folder / "vocab.json")
        languages = _M2M100_LANGUAGES[settings.get("language_codes", "m2m100")].split()
        tokens |= {index: f"__{code}__" for index, code in enumerate(languages, len(tokens))}
        source = target = tokenizer(_FAIRSEQ_MODEL, tokens, size, needs_tag=True)
    else:
        is_nllb = kind == "m2m_100"  # or else T5
        name = _FAIRSEQ_MODEL if is_nllb else "spiece.model"
        if _needs_json(folder, name):
            name, tokens = TOKENIZER, _json_tokens(folder, settings, end)
        elif is_nllb:  # it puts fairseq's four tokens in the place of SentencePiece's three
            tokens = dict(enumerate(["<s>", "<pad>", "</s>", "<unk>", *_pieces(folder, name)[3:]]))
        else:
            tokens = dict(enumerate(_pieces(folder, name)))
        source = target = tokenizer(name, tokens, size, needs_tag=is_nllb)
        tags_last = is_nllb and bool(settings.get("legacy_behaviour"))
    kept = (name for name in SMALL_FILES if name != source.model_name and (folder / name).exists())
    files = {name: (folder / name).read_bytes() for name in kept}
    return Codec(source, target, source_end=(end,), hub_files=files, tags_last=tags_last)


def _needs_json(folder: Path, name: str) -> bool:
    """True if the SentencePiece model `name` is missing, or lacks words of tokenizer.json."""
    if not (folder / TOKENIZER).exists():
        return False
    if not (folder / name).exists():
        return True
    added = {token["content"] for token in read_json(folder / TOKENIZER).get("added_tokens", [])}
    return any(map(is_text, added - set(_pieces(folder, name))))


def _json_tokens(folder: Path, settings: dict[str, Any], end: int) -> Numbered:
    """The vocabulary of tokenizer.json, which must put only the end token around a sentence."""
    path = folder / TOKENIZER
    tokenizer = load_tokenizer_json(read_file(path), str(path))
    tokenizer.no_padding()
    empty = tokenizer.encode("")
    around = zip(empty.ids, empty.tokens, strict=True)
    frame = [index for index, token in around if not TAG.fullmatch(token)]
    if frame != [end] and not str(settings.get("tokenizer_class")).startswith(_FRAMING_CLASSES):
        raise UserError(
            f"{path}: puts {' '.join(empty.tokens) or 'nothing'} around a sentence, where this "
            f"family has only the end token (id {end}); use a model with T5's or NLLB's tokenizer"
        )
    return {index: token for token, index in tokenizer.get_vocab(with_added_tokens=False).items()}


def _plain_tokenizer_json(folder: Path) -> bytes:
    """Without the padding, truncation and dropout of the last batch before the file was saved."""
    keys = read_json(folder / TOKENIZER)
    keys.update(padding=None, truncation=None)
    if keys["model"].get("dropout"):
        keys["model"]["dropout"] = None
    return json.dumps(keys, ensure_ascii=False).encode()


def _with_added_tokens(folder: Path, tokens: Numbered, settings: dict[str, Any]) -> Numbered:
    """Different versions of `transformers` list them in different files."""
    added = _read_tokens(folder / "added_tokens.json", optional=True)
    added |= {int(i): t["content"] for i, t in settings.get("added_tokens_decoder", {}).items()}
    keys = read_json(folder / TOKENIZER, optional=True)
    added |= {token["id"]: token["content"] for token in keys.get("added_tokens", [])}
    # A piece that a run has added is last in the SentencePiece model, but its row follows those of
    # the tags and the padding. The other files have that id.
    ids = keys.get("model", {}).get("vocab", {})
    if isinstance(ids, list):  # Unigram's, with scores
        ids = {token: index for index, (token, _) in enumerate(ids)}
    ids |= {token: index for index, token in added.items()}
    tokens, last = dict(tokens), len(tokens) - 1
    while last in tokens and ids.get(tokens[last], last) > last:
        piece = tokens.pop(last)
        added[ids[piece]] = piece
        last -= 1
    tokens = added | tokens
    # The oldest only list the language tags, which follow the vocabulary in that order.
    for keys in (read_json(folder / "special_tokens_map.json", optional=True), settings):
        names = keys.get("additional_special_tokens") or keys.get("extra_special_tokens") or ()
        known = set(tokens.values())
        tags = [name["content"] if isinstance(name, dict) else name for name in names]
        new = [tag for tag in tags if TAG.fullmatch(tag) and tag not in known]
        tokens |= dict(enumerate(new, max(tokens) + 1))
    return tokens


def _vocabulary(folder: Path, tokens: Numbered, size: int) -> list[str]:
    """A token for each row. Matrices are often padded past the last token."""
    beyond = [token for index, token in tokens.items() if index >= size and token != "<mask>"]
    if beyond or "<unk>" not in tokens.values():
        fault = f"has {beyond[0]!r} past the model's {size:,} rows" if beyond else "lacks <unk>"
        raise UserError(f"{folder}: the tokenizer {fault}; use the model's own tokenizer files")
    return [tokens.get(index, f"<unused_{index}>") for index in range(size)]


def _read_tokens(path: Path, optional: bool = False) -> Numbered:
    return {index: token for token, index in read_json(path, optional).items()}


def _pieces(folder: Path, name: str) -> list[str]:
    processor = load_sentencepiece(_model(folder, name), str(folder / name))
    return processor.id_to_piece(list(range(processor.vocab_size())))


def _model(folder: Path, name: str) -> bytes:
    if not (folder / name).exists():
        raise UserError(
            f"{folder} lacks {name}, the tokenizer's SentencePiece model; save the tokenizer there "
            "too, or copy its files from the model that this one was made from"
        )
    return read_file(folder / name)
