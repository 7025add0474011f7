"""`--model FILE.py`: the arguments of an OpenNMT-tf Transformer, as keys of the `model` section."""

from typing import Any

from nmt.config.layers import Entry, Layer, Rank
from nmt.config.model import CATALOG, Architecture
from nmt.config.python_literals import UNKNOWN, Call, Import, PythonFile, Written, is_from
from nmt.errors import UserError

_TRANSFORMER = (
    "source_inputter target_inputter num_layers num_units num_heads ffn_inner_dim dropout "
    "attention_dropout ffn_dropout ffn_activation mha_bias position_encoder_class share_embeddings "
    "share_encoders maximum_relative_position attention_reduction pre_norm output_layer_bias"
).split()
_POSITIONAL = dict.fromkeys(("Transformer", "TransformerBase"), _TRANSFORMER)
_POSITIONAL["ScalingNmtEnDe"] = ["dropout", "attention_dropout"]
_SAME_NAMES = (
    "num_layers num_units num_heads ffn_inner_dim share_embeddings maximum_relative_position "
    "pre_norm output_layer_bias dropout attention_dropout ffn_dropout"
).split()
_KEYS = {name: name for name in _SAME_NAMES} | {
    "relu_dropout": "ffn_dropout",  # version 1's
    "position_encoder": "position_encoding",  # likewise
    "position_encoder_class": "position_encoding",
    "ffn_activation": "activation",
}
_SHARING = ["none", "source_target", "target", "all", "auto"]  # by OpenNMT-tf's number
# Our value for each of theirs, as `_plain` spells it.
_CHOICES: dict[str, dict[Any, Any]] = {
    "activation": {"relu": "relu", "gelu": "gelu", "swish": "swish", "silu": "swish"},
    "position_encoding": {"SinusoidalPositionEncoder": "opennmt", None: "none"},
    "share_embeddings": dict(enumerate(_SHARING))
    | dict(zip(["NONE", "SOURCE_TARGET_INPUT", "TARGET", "ALL", "AUTO"], _SHARING, strict=True)),
}
_REMOVE = "remove it"
# Arguments that have no key: the values that ask for what we do anyway, and advice for the rest.
_WITHOUT_KEY: dict[str, tuple[tuple[Any, ...], str]] = {
    "mha_bias": ((True,), "model.linear_bias: false drops those biases, and the FFN's too"),
    "share_encoders": ((False, True), _REMOVE),  # there is one
    "attention_reduction": (("FIRST_HEAD_LAST_LAYER",), _REMOVE),
    "decoder_self_attention_type": (("scaled_dot",), _REMOVE),
    "alignment_file_key": (("train_alignments", None), "the key is data.train_alignments"),
    "name": (("transformer",), _REMOVE),
    "dtype": (("float32",), "set train.precision"),
    "embedding_file_key": ((None,), _REMOVE),
    "trainable": ((True,), "set params.freeze_variables: [embeddings]"),
    "tokenizer": ((None,), "set data.source_tokenization and data.target_tokenization"),
}
_BLANK = "..."  # stands for a value that the user must fill in
_SHAPE_KEYS = ("encoder_layers", "decoder_layers", "num_units", "num_heads", "ffn_inner_dim")
_BLANK_SHAPE = dict.fromkeys(_SHAPE_KEYS, _BLANK)


def model_layer(path: str) -> Layer:
    """The file's keys as a layer. As in OpenNMT-tf, `params.dropout` replaces its rates."""
    file = ModelFile(path)
    if file.faults:
        raise UserError(file.refusal())
    entries = tuple(Entry(("model", key), value) for key, value in file.keys.items())
    places: Any = {("model", key): f"{path}:{line}" for key, line in file.lines.items()}
    return Layer(Rank.FILE, path, entries, places=places, is_file=True, is_model_file=True)


class ModelFile:
    """`keys` holds all that could be read, even if there are `faults`."""

    def __init__(self, path: str) -> None:
        self.path, file = path, PythonFile(path)
        self.faults, self._refuse = file.faults, file.refuse
        self.keys: dict[str, Any] = {}
        self.lines: dict[str, int] = {}
        if file.call:
            self._read_model(file.call)

    def refusal(self) -> str:
        """The faults, and the keys to write in the config instead."""
        lines = [f"{self.path}:{line}: {message}" for line, message in sorted(set(self.faults))]
        advice = (
            "--model reads a Transformer's literal arguments, and never runs the file. "
            "Mend it, or leave --model out and write in the config:\nmodel:"
        )
        keys = [f"  {key}: {_as_yaml(value)}" for key, value in (self.keys or _BLANK_SHAPE).items()]
        return "\n".join([*lines[:10], advice, *keys])

    def _read_model(self, call: Call) -> None:
        name = _plain(call.callee) if is_from("opennmt", call.callee) else None
        if name == "get_model_from_catalog" and call.positional:
            name, call = str(call.positional[0].value), Call(None, [], {}, call.node)
        if name not in CATALOG:
            self._refuse(call.node, "does not make an OpenNMT-tf Transformer known here")
            return
        self._put("type", Written(name, call.node))
        arguments = self._by_name(call, _POSITIONAL.get(name, []))
        inputters = {side: arguments.pop(f"{side}_inputter", None) for side in ("source", "target")}
        for argument, written in arguments.items():
            if argument in _KEYS:
                self._read_key(_KEYS[argument], written)
            else:
                self._expect_default(argument, written)
        if call.hides_arguments:
            self.keys |= _BLANK_SHAPE | self.keys
        rates = [self._embedding_dropout(side, written) for side, written in inputters.items()]
        given = [rate for rate in rates if rate and rate.value != 0]
        if given:
            self._read_key("embedding_dropout", given[0])
            if len(given) == 1 or given[0].value != given[1].value:
                self._refuse(given[-1].node, "differs from the other side's; both have one rate")

    def _read_key(self, key: str, written: Written) -> None:
        value = written.value
        if key == "num_layers" and isinstance(value, list) and len(value) == 2:
            for stack, count in zip(("encoder", "decoder"), value, strict=True):
                self._put(f"{stack}_layers", written._replace(value=count))
            return
        if key in _CHOICES:
            is_tanh = is_from("opennmt", value) and _plain(value) == "gelu"
            value = "gelu_tanh" if is_tanh else _CHOICES[key].get(_plain(value), _BLANK)
            choices = ", ".join(dict.fromkeys(_CHOICES[key].values()))
            fault = f"is not known here; model.{key} takes {choices}"
        else:
            value = 0 if value is None and key == "maximum_relative_position" else value
            value = value if isinstance(value, int | float) else _BLANK
            fault = f"is not a literal value for model.{key}; write the value itself"
        if value is _BLANK:
            self._refuse(written.node, fault)
        stacks = ("encoder_layers", "decoder_layers") if key == "num_layers" else (key,)
        for name in stacks:
            self._put(name, written._replace(value=value))

    def _embedding_dropout(self, side: str, inputter: Written | None) -> Written | None:
        """Returns the inputter's dropout, and checks that it is an embedding of the right width."""
        if inputter is None or inputter.value is None:
            return None
        call = inputter.value
        if not (
            isinstance(call, Call)
            and is_from("opennmt", call.callee)
            and _plain(call.callee) == "WordEmbedder"
        ):
            self._refuse(inputter.node, "is not a WordEmbedder, the only input implemented")
            return None
        is_v1 = bool(call.positional) and isinstance(call.positional[0].value, str)
        order = ["embedding_size", "dropout"]
        if is_v1:
            order = ["vocabulary_file_key", "embedding_size"]
        arguments = self._by_name(call, order)
        width = self.keys.get("num_units", Architecture(**CATALOG[self.keys["type"]]).num_units)
        size = arguments.pop("embedding_size", Written(None, call.node))
        if size.value != width and width is not _BLANK:
            self._refuse(size.node, f"does not give the width of model.num_units, {width}")
        key = arguments.pop("vocabulary_file_key", None)
        if key and key.value not in (f"{side}_words_vocabulary", f"{side}_vocabulary"):
            self._refuse(key.node, f"is not the key here; use data.{side}_vocabulary")
        rate = arguments.pop("dropout", None)
        for argument, written in arguments.items():
            self._expect_default(argument, written)
        return rate

    def _by_name(self, call: Call, order: list[str]) -> dict[str, Written]:
        arguments = dict(zip(order, call.positional, strict=False))
        for written in call.positional[len(order) :]:
            self._refuse(written.node, "is one argument too many; give it by name")
        for name in arguments.keys() & call.named.keys():
            self._refuse(call.named[name].node, f"gives {name} a second time; keep one")
        return arguments | call.named

    def _expect_default(self, argument: str, written: Written) -> None:
        accepted, advice = _WITHOUT_KEY.get(argument, ((), _REMOVE))
        if _plain(written.value) not in accepted:
            self._refuse(written.node, f"for {argument} is not implemented; {advice}")

    def _put(self, key: str, written: Written) -> None:
        self.keys[key], self.lines[key] = written.value, written.node.lineno


def _plain(value: Any) -> Any:
    """A literal, or the last name of something of OpenNMT-tf's or TensorFlow's."""
    if isinstance(value, Call) and not value.positional and not value.named:
        is_encoder = _plain(value.callee) == "SinusoidalPositionEncoder"  # v1 takes an instance
        value = value.callee if is_encoder else UNKNOWN
    if isinstance(value, Import):
        is_known = is_from("opennmt", value) or is_from("tensorflow", value)
        return value.name.rpartition(".")[2] if is_known else UNKNOWN
    return value if isinstance(value, str | int | float | None) else UNKNOWN


def _as_yaml(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
