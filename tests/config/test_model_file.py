import re
from pathlib import Path

import pytest
import yaml

from nmt.cli import main
from nmt.config.model import CATALOG, Architecture
from nmt.errors import UserError
from tests.support import load_config

CASE = Path(__file__).parents[1] / "interop/opennmt-tf/case/model.py"
SMALL = {"encoder_layers": 3, "decoder_layers": 1, "num_units": 96, "num_heads": 6}
SMALL |= {"ffn_inner_dim": 160, "dropout": 0.2, "embedding_dropout": 0.1}
IMPORTS = "import tensorflow as tf, opennmt as onmt\nfrom opennmt import models, inputters\n"


def architecture(*files, **overrides):
    config = load_config(files, overrides)
    return config.model.architecture(config.params.dropout, None, config.data.can_share_vocabulary)


@pytest.fixture
def written(tmp_path):
    def write(code):
        (path := tmp_path / "model.py").write_text(IMPORTS + code)
        return path

    return write


def test_a_real_file_gives_its_model():
    assert architecture(CASE) == Architecture(**SMALL, share_embeddings="all")


@pytest.mark.parametrize(("target", "sharing"), [("a.txt", "all"), ("b.txt", "target")])
def test_auto_shares_what_the_vocabularies_allow(target, sharing):
    data = {"source_vocabulary": "a.txt", "target_vocabulary": target}
    assert architecture(CASE, data=data).share_embeddings == sharing


def test_the_file_beats_the_config_but_for_params_dropout():
    config = {"model": {"type": "TransformerBig", "num_layers": 9}, "params": {"dropout": 0}}
    rates = {"dropout": 0, "attention_dropout": 0, "ffn_dropout": 0, "share_embeddings": "all"}
    assert architecture(config, CASE) == Architecture(**SMALL | rates)
    assert architecture(CASE, **{"model.num_layers": 2}).encoder_layers == 2


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
        lambda text: f"# coding: latin-1\n'''Modèle'''\n{text}".replace("    ", "\t").encode("l1"),
    ],
)
def test_it_may_be_saved_in_any_way_that_python_reads(tmp_path, resave):
    (tmp_path / "model.py").write_bytes(resave(CASE.read_text()))
    assert architecture(tmp_path / "model.py") == architecture(CASE)


@pytest.mark.parametrize(
    ("code", "keys"),
    [
        ("model = models.Transformer", {}),
        (
            "model = lambda: models.get_model_from_catalog('TransformerBig')",
            CATALOG["TransformerBig"],
        ),
        ("def model(): return onmt.models.catalog.TransformerTiny()", CATALOG["TransformerTiny"]),
        (
            "model = lambda: models.ScalingNmtEnDe(0.2)",
            CATALOG["ScalingNmtEnDe"] | {"dropout": 0.2, "share_embeddings": "all"},
        ),
        (
            "WIDTH = 64\ndef model():\n e = inputters.WordEmbedder(WIDTH)\n"
            " return models.Transformer(e, e, 2, WIDTH, 4, ffn_activation=tf.nn.silu)",
            {"encoder_layers": 2, "decoder_layers": 2, "num_units": 64, "num_heads": 4}
            | {"activation": "swish"},
        ),
        (
            "N = 2\nclass A(models.Transformer):\n"
            " def __init__(self, heads=N, *, ffn=8):\n"
            "  super(A, self).__init__(num_heads=heads, ffn_inner_dim=ffn, pre_norm=False)\n"
            "class B(A): pass\nclass Unused(models.LuongAttention): pass\n"
            "N = 4\ndef model(): return B(ffn=N)",
            {"num_heads": 2, "ffn_inner_dim": 4, "pre_norm": False},
        ),
        (
            "model = lambda: models.Transformer(position_encoder_class=None, share_embeddings=1, "
            "maximum_relative_position=8, ffn_activation=onmt.layers.gelu, mha_bias=True)",
            {"position_encoding": "none", "maximum_relative_position": 8}
            | {"activation": "gelu_tanh", "share_embeddings": "source_target"},
        ),
        (  # version 1
            "def model(): return onmt.models.Transformer(\n"
            " inputters.WordEmbedder('source_words_vocabulary', 512, dtype=tf.float32),\n"
            " inputters.WordEmbedder(vocabulary_file_key='target_words_vocabulary', "
            "embedding_size=512),\n"
            " relu_dropout=0.3, position_encoder=onmt.layers.SinusoidalPositionEncoder())",
            {"ffn_dropout": 0.3},
        ),
    ],
)
def test_the_usual_ways_to_write_a_model(written, code, keys):
    assert architecture(written(code)) == Architecture(**keys)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("num_units=4 * 64", r"`4 \* 64` is not a literal(?s:.*)num_units: \.\.\."),
        ("num_units=int(input())", "is not a literal"),
        ("num_layers=(1, 2, 3)", "is not a literal"),
        ("**{'num_units': 8}", r"hides the arguments(?s:.*)num_units: \.\.\."),
        ("ffn_activation=tf.nn.tanh", "model.activation takes relu, gelu, swish"),
        ("position_encoder_class=onmt.layers.PositionEmbedder", "model.position_encoding takes"),
        ("mha_bias=False", "model.linear_bias: false"),
        ("decoder_self_attention_type='average'", "is not implemented"),
        ("num_head=4", "num_head is not implemented"),
        ("source_inputter=inputters.ParallelInputter([])", "is not a WordEmbedder"),
        ("source_inputter=inputters.WordEmbedder(300)", "the width of model.num_units, 512"),
        ("source_inputter=inputters.WordEmbedder(512, 0.2)", "both have one rate"),
        ("target_inputter=inputters.WordEmbedder(512, dtype=tf.float16)", "train.precision"),
    ],
)
def test_an_argument_is_refused_with_its_line_and_the_keys(written, argument, message):
    path = written(f"def model():\n return models.Transformer(num_heads=4,\n  {argument})")
    with pytest.raises(UserError, match=f"model.py:5: .*{message}") as caught:
        architecture(path)
    assert "\nmodel:\n  type: Transformer\n  num_heads: 4" in str(caught.value)


def test_the_keys_that_a_refusal_shows_give_the_same_model(written):
    recipe = "\n    def auto_config(self, num_replicas=1):\n        return {}\n\nmodel ="
    path = written(CASE.read_text().replace("\n\nmodel =", recipe))
    with pytest.raises(UserError, match="model.py:19: `def auto_config.*into the config") as caught:
        architecture(path)
    keys = yaml.safe_load(re.search(r"(?ms)^model:.*", str(caught.value))[0])
    assert architecture(keys) == architecture(CASE)


@pytest.mark.parametrize(
    "code",
    [
        "open('ran', 'w')",
        "x = open('ran', 'w')",
        "x = [open('ran', 'w') for _ in 'a']",
        "if True: open('ran', 'w')",
        "models.Transformer.dropout = 0",
        "from mine import *",
    ],
)
def test_other_code_is_refused_and_never_run(written, tmp_path, monkeypatch, capsys, code):
    monkeypatch.chdir(tmp_path)
    path = written(f"{code}\nmodel = models.Transformer")
    assert main(["check", "--set", "model_dir=run", "--model", str(path)]) == 2
    assert "model.py:3: " in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("", "nothing is named `model`"),
        ("def model(:", ":3: is not Python"),
        ("def model(): pass", ":3: .* does not lead to a model"),
        ("def model(): return model()", ":3: .* does not lead to a model"),
        ("model = models.LuongAttention", ":3: .* does not make(?s:.*)num_units: "),
        ("from mine import Transformer as model", "does not make an OpenNMT-tf Transformer"),
        ("@tf.function\ndef model(): return models.Transformer()", ":3: .* is a decorator"),
        ("class model(models.Transformer):\n def call(self): pass", ":4: `def call"),
        ("model = lambda: models.Transformer(dropout=2)", ":3: model.dropout: should be less"),
        ("model = lambda: models.Transformer(num_units=100)", ":3: model.num_units: must be"),
        pytest.param("model = " + "-" * 9000 + "1", "nested too deeply", id="deep"),
        pytest.param("#" * 100_000, "over 100,000 bytes", id="long"),
    ],
)
def test_a_file_without_a_transformer_is_named(written, code, message):
    with pytest.raises(UserError, match=message):
        architecture(written(code))
