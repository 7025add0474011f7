"""A SentencePiece model whose ids are the model's ids, and how one is learned."""

import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import sentencepiece

from nmt.corpus.sampling import reservoir_sample
from nmt.errors import UserError
from nmt.tokens import case_marks
from nmt.tokens.privacy import clean_sentencepiece, without_paths
from nmt.tokens.tokenizer import SPACE_MARK, Files, Tokenizer

SAMPLE_SENTENCES = 300_000
_SAMPLED_CHARACTERS = 500  # of each sentence, which bounds the sample's memory
_FIXED_PIECES = 260  # the control tokens and the bytes
_MERGES_PER_ROOT_BYTE, _MOST_MERGES = 3, 32_000
_WORTH_A_THREAD = 32  # lines
_STAND_IN = "\ufdd0"  # a noncharacter, so it is in no text and no vocabulary


def load_sentencepiece(model: bytes, name: str) -> Any:
    try:
        if model:
            return sentencepiece.SentencePieceProcessor(model_proto=model)
    except (RuntimeError, ValueError):
        pass
    raise UserError(f"{name}: not a SentencePiece model; give the .model file, not the .vocab")


def with_pieces(model: bytes, pieces: Iterable[str]) -> bytes:
    """The model with more pieces after its last, each taken whole wherever the text has it."""
    from sentencepiece import sentencepiece_model_pb2

    proto = sentencepiece_model_pb2.ModelProto.FromString(model)
    known = {entry.piece: entry for entry in proto.pieces}
    processor = load_sentencepiece(model, "the subword model")
    lowest = min(entry.score for entry in proto.pieces)
    for piece in pieces:
        # A user-defined piece escapes normalisation, so an accent would not join such a letter.
        is_plain = len(piece) == 1 and piece in processor.normalize(piece)
        if piece not in known and is_plain:
            proto.pieces.add(piece=piece, score=lowest)
        elif piece not in known:
            proto.pieces.add(piece=piece, type="USER_DEFINED")
        elif len(piece) == 1 and not is_plain:
            known[piece].type = known[piece].USER_DEFINED
    return proto.SerializeToString()


class Subwords(Tokenizer):
    def __init__(self, model: bytes, name: str = "the subword model") -> None:
        self.model = model
        self._processor = processor = load_sentencepiece(model, name)
        self._piece_count = processor.vocab_size()
        # A model without a start or an end token gets them after its last piece.
        controls = {"<s>": processor.bos_id(), "</s>": processor.eos_id()}
        self._added = [token for token, index in controls.items() if index < 0]
        self.size = self._piece_count + len(self._added)
        self.start_id, self.end_id = (
            index if index >= 0 else self._piece_count + self._added.index(token)
            for token, index in controls.items()
        )
        self.unknown_id = processor.unk_id()
        self._has_bytes = processor.is_byte(processor.piece_to_id("<0x00>"))
        # -1 stands for no token. With bytes to fall back on, no text is unknown.
        unused = {self.start_id, processor.pad_id(), self.unknown_id if self._has_bytes else -1}
        self.never_output = tuple(sorted(unused - {-1, self.end_id}))

    def extends(self, other: "Subwords") -> bool:
        """True if this is the other model with pieces added by `with_pieces`."""
        added = self.tokens()[other._piece_count : self._piece_count]
        own, extended = map(clean_sentencepiece, (self.model, with_pieces(other.model, added)))
        return bool(added) and own == extended

    def encode(self, lines: list[str]) -> list[list[int]]:
        if len(lines) < _WORTH_A_THREAD:  # which SentencePiece starts for any list
            encoded = list(map(self._processor.encode, lines))
        else:
            encoded = self._processor.encode(lines, num_threads=1)
        for index, line in enumerate(lines):
            if self._has_bytes and SPACE_MARK in line:
                encoded[index] = self._encode_keeping_marks(line)
        return encoded

    def _encode_keeping_marks(self, line: str) -> list[int]:
        """SentencePiece reads its own space mark as a space, so it goes in as three bytes."""
        stand_in, mark = (
            [self._processor.piece_to_id(f"<0x{byte:02X}>") for byte in character.encode()]
            for character in (_STAND_IN, SPACE_MARK)
        )
        ids = self._processor.encode(line.replace(SPACE_MARK, _STAND_IN))
        for index in range(len(ids)):
            if ids[index : index + 3] == stand_in:
                ids[index : index + 3] = mark
        return ids

    def decode(self, ids: Sequence[int | str]) -> str:
        known = [i for i in ids if isinstance(i, str) or i < self._piece_count]
        pieces = [i if isinstance(i, str) else self._processor.id_to_piece(int(i)) for i in known]
        return self._processor.decode(pieces) if pieces else ""

    def texts_of(self, line: str) -> list[str]:
        return self._processor.encode(line, out_type=str)

    def tokens(self) -> list[str]:
        return self._processor.id_to_piece(list(range(self._piece_count))) + self._added

    def store(self, prefix: str) -> tuple[dict[str, Any], Files]:
        name = f"{prefix}.model"
        return {"kind": "subwords", "model": name}, without_paths({name: self.model})


def learn_subwords(sentences: Iterable[str], size: int | None, marks_case: bool = False) -> bytes:
    """Learns lossless BPE, of at most `size` pieces, that is the same on every machine."""
    beginnings = (sentence[:_SAMPLED_CHARACTERS] for sentence in sentences if sentence)
    sample, count = reservoir_sample(beginnings, SAMPLE_SENTENCES)
    if not sample:
        raise UserError("the training files hold no text; check the files that `data` names")
    characters = Counter("".join(sample))
    size = size or _fitting_size(characters, count / len(sample))
    model = io.BytesIO()
    try:
        with TemporaryDirectory() as folder:
            rules: dict[str, Any] = {"normalization_rule_name": "identity"}
            if marks_case:
                rules = case_marks.trainer_options(characters, Path(folder))
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(sample),
                model_writer=model,
                model_type="bpe",
                vocab_size=min(size, 10**7),
                hard_vocab_limit=False,
                byte_fallback=True,
                remove_extra_whitespaces=False,
                pad_id=0,
                bos_id=1,
                eos_id=2,
                unk_id=3,
                num_threads=4,  # fixed, so that the model does not depend on the machine's cores
                minloglevel=2,
                **rules,
            )
    except (RuntimeError, ValueError) as error:
        needed = re.search(r"\d+ vs (\d+)", str(error))
        least = f"at least {needed[1]}" if needed else "a few hundred"
        raise UserError(
            f"data.subwords.vocab_size: cannot learn {size} pieces; the 256 bytes and the corpus's "
            f"characters alone need {least}"
        ) from None
    return clean_sentencepiece(model.getvalue())


def _fitting_size(characters: Counter[str], scale: float) -> int:
    """For a corpus of `scale` times these characters. By Heaps' law, the number of words that it
    has often enough to learn grows about as the root of its length."""
    length = scale * sum(len(own.encode()) * count for own, count in characters.items())
    merges = min(_MERGES_PER_ROOT_BYTE * math.sqrt(length), _MOST_MERGES)
    return 100 * math.ceil((_FIXED_PIECES + len(characters) + merges) / 100)
