"""OpenNMT-tf's tokenizers: text to tokens and back, before any vocabulary."""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from nmt.config.data import Tokenization
from nmt.errors import UserError
from nmt.tokens.privacy import without_paths
from nmt.tokens.subwords import load_sentencepiece
from nmt.tokens.tokenizer import SPACE_MARK, Files, ReadFile

_FILE_OPTIONS = ("model", "bpe_model_path", "sp_model_path", "vocabulary_path", "bpe_vocab_path")
SPACED_WORD = re.compile(r"[^ \t\n\r\f\v]+")


class Splitter:
    """`read` fetches the files that the options name. They are kept, to go into checkpoints."""

    split: Callable[[str], list[str]]
    join: Callable[[list[str]], str]

    def __init__(self, config: Tokenization | None, read: ReadFile) -> None:
        self.type = config.type if config else "SpaceTokenizer"
        self.options = dict(config.params) if config else {}
        names = {key: str(self.options[key]) for key in _FILE_OPTIONS if self.options.get(key)}
        self.files = {key: read(name) for key, name in names.items()}
        if self.type == "SpaceTokenizer":
            self.split, self.join = SPACED_WORD.findall, " ".join
        elif self.type == "CharacterTokenizer":
            self.split = lambda line: list(line.replace(" ", SPACE_MARK))
            self.join = lambda tokens: "".join(tokens).replace(SPACE_MARK, " ")
        elif self.type == "SentencePieceTokenizer":
            model, name = self.files.get("model", b""), names.get("model", "model")
            processor = load_sentencepiece(model, name)
            self.split = lambda line: processor.encode(line, out_type=str)
            self.join = lambda tokens: processor.decode(tokens) if tokens else ""
        else:
            tokenizer = _opennmt_tokenizer(self.options, self.files)
            self.split = lambda line: tokenizer(line, training=False)
            self.join = tokenizer.detokenize

    def store(self, prefix: str) -> tuple[dict[str, Any], Files]:
        names = {key: f"{prefix}.{key.removesuffix('_path')}" for key in self.files}
        files = {names[key]: content for key, content in self.files.items()}
        return {"type": self.type, "params": self.options | names}, without_paths(files)


def _opennmt_tokenizer(options: dict[str, Any], files: Files) -> Any:
    try:
        import pyonmttok
    except ImportError:
        raise UserError("OpenNMT Tokenizer options need pyonmttok: pip install pyonmttok") from None
    with tempfile.TemporaryDirectory() as folder:
        paths = {key: str(Path(folder, key)) for key in files}
        for key, path in paths.items():
            Path(path).write_bytes(files[key])
        try:
            return pyonmttok.Tokenizer(**{"mode": "conservative"} | options | paths)
        except TypeError:
            signature = pyonmttok.Tokenizer.__init__.__doc__
            unknown = ", ".join(key for key in options if f" {key}:" not in signature)
            fault = f"has no option {unknown}" if unknown else "got a value of a wrong type"
            raise UserError(f"data tokenization: the OpenNMT Tokenizer {fault}") from None
        except (ValueError, RuntimeError) as error:
            raise UserError(f"data tokenization: {error}; check the options") from None
