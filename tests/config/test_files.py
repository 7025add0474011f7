import json
import warnings

import jsonschema
import pytest
import yaml

from nmt.config.json_schema import json_schema
from nmt.config.model import CATALOG, Architecture
from nmt.config.validation import known_keys
from nmt.config.writing import dump_config
from nmt.errors import UserError
from nmt.optim.settings import CALLER_KEYS, REFUSED_KEYS, Settings
from nmt.optim.spellings import TRANSLATED_KEYS
from tests.support import ROOT, load_config


@pytest.fixture
def load(tmp_path):
    def load(*texts, **options):
        paths = [tmp_path / f"{name}.yml" for name, _ in zip("abc", texts, strict=False)]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(paths, **options)

    return load


def test_files_merge_left_to_right_in_either_spelling(load):
    config = load(
        "train: {max_step: 5, seed: 3}\nparams: {optimizer: Adam, learning_rate: 1,"
        " optimizer_params: {beta1: 0.5}, freeze_variables: [a, b], clip_gradients: 1}",
        "train: {train_steps: 7}\nparams: {optimizer: SGD, optimizer_params: {momentum: 0.9},"
        " freeze_variables: [c], clip_gradients: null}",
        "train:\n",
    )
    assert (config.train.max_step, config.train.seed) == (7, 3)
    assert config.params.optimizer_params == {"momentum": 0.9}
    assert (config.params.freeze_variables, config.params.clip_gradients) == (("c",), None)
    with pytest.raises(ValueError, match="frozen"):
        config.train.seed = 4


def test_a_v1_config_is_translated(load):
    with pytest.warns(UserWarning, match="no effect.*bucket_width.*num_threads"):
        config = load(
            "data: {source_words_vocabulary: s.txt, source_tokenization: {mode: aggressive}}\n"
            "params: {optimizer: LazyAdamOptimizer, learning_rate: 2, decay_type: noam_decay,"
            " decay_rate: 512, decay_steps: 4000, maximum_iterations: 9, coverage_penalty: 0}\n"
            "train: {bucket_width: 1, num_threads: 4, sample_buffer_size: null}\n"
            "eval: {external_evaluators: BLEU-detok, scorers: [TER], eval_delay: 60}"
        )
    assert config.data.source_vocabulary == "s.txt"
    assert config.data.source_tokenization.type == "OpenNMTTokenizer"
    assert config.params.decay_params == {"decay_rate": 512, "decay_steps": 4000}
    assert (config.params.maximum_decoding_length, config.train.sample_buffer_size) == (9, 0)
    assert config.eval.scorers == ("ter", "bleu")


def test_auto_config_lies_under_the_users_keys(load):
    config = load("auto_config: true\ntrain: {batch_size: 512}")
    assert (config.params.optimizer, config.params.beam_width) == ("LazyAdam", 4)
    assert (config.train.batch_size, config.train.effective_batch_size) == (512, 25000)
    assert config.params.for_width(128).decay_params == {"warmup_steps": 8000, "model_dim": 128}
    other = load("auto_config: yes\nparams: {optimizer: Adafactor, decay_type: null}").params
    assert other.optimizer_params == other.decay_params == {}


def test_the_catalog_and_the_order_of_dropouts(load):
    for name in CATALOG:
        assert load(f"model: {name}").model.architecture(None).encoder_layers in (2, 6)
    scaling = load("model: {type: ScalingNmtEnDe, ffn_dropout: 0.5}").model
    assert not scaling.architecture(None).pre_norm and scaling.architecture(None).dropout == 0.3
    shape = scaling.architecture(0.2, one_vocabulary=True)
    assert (shape.dropout, shape.attention_dropout, shape.ffn_dropout) == (0.2, 0.2, 0.5)
    assert shape.share_embeddings == "all"
    assert load("model: TransformerFP16").train.precision == "float16"


def test_an_architecture_is_stored_alike_by_a_new_run_and_a_resumed_one():
    new = Architecture().model_dump()
    assert json.dumps(Architecture.parse(new).model_dump()) == json.dumps(new)


CLEAN = (
    "params:\n  optimizer: LazyAdam\n  learning_rate: 0.0001\n  freeze_variables: [encoder]\n"
    "train:\n  max_step: 25000\n  recompute: true\n  batch_type: tokens\n"
)


@pytest.mark.parametrize(
    "text",
    [
        *(CLEAN.replace("0.0001", rate) for rate in ("1e-4", "1E-4", "'1e-4'", ".0001")),
        *(CLEAN.replace("25000", n) for n in ("25_000", '"25000"', "2.5e4", "'25e3'", "025000")),
        CLEAN.replace("true", "yes"),
        CLEAN.replace("LazyAdam", "lazyadam").replace("tokens", "Tokens"),
        CLEAN.replace("[encoder]", "encoder"),
        CLEAN.replace("\n", " \t\r\n"),
        f"---\n{CLEAN}eval:\ndata:\n  # nothing yet\n...\n",
        CLEAN.replace("  recompute: true", "  <<: {recompute: true, max_step: 1}"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace(" ", "\xa0"),
    ],
)
def test_yaml_as_people_type_it(load, text):
    assert load(text) == load(CLEAN)


@pytest.mark.parametrize(
    ("text", "size"), [("3GB", 3e9), ("3GiB", 3 * 2**30), ("3000MB", 3e9), ("2.5 gb", 2.5e9)]
)
def test_memory_budgets(load, text, size):
    assert load(f"train: {{memory_budget: {text}}}").train.memory_budget == size


@pytest.mark.parametrize("size", ["auto", "0", "null"])
def test_ways_to_ask_for_an_automatic_batch(load, size):
    assert load(f"train: {{batch_size: {size}}}").train.batch_size is None


BOMB = "a: &a [1,1,1,1,1,1,1,1,1]\n" + "".join(
    f"{new}: &{new} [{', '.join(['*' + old] * 9)}]\n"
    for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "train:\n  max_stepz: 1",
            r"a.yml:2: train.max_stepz: unknown key; did you mean max_step\?",
        ),
        ("train:\n  learning_rate: 1", "a.yml:2: .*it belongs under params"),
        ("data:\n  model_dir: x", "it belongs at the top level"),
        ("train:\n  seed: 1\n  seed: 2", "a.yml:3: seed is already set on line 2"),
        ("train:\n  max_step: 1\n  train_steps: 2", "a.yml:3: .*means the same"),
        ("train:\n\tseed: 1", "a.yml:2: YAML does not allow a tab"),
        (
            "\ntrain:\n  max_step: many",
            "a.yml:3: train.max_step: should be a valid integer; got 'many'",
        ),
        ("train:\n  max_step: 1:30", "should be a valid integer"),
        ("train:\n  max_step: yes", "is not a switch"),
        ("train: {memory_budget: 3}", "such as 3GB"),
        ("train: fast", "expected `key: value`"),
        ("params:\n  optimizer_params:\n    clipnorm: -1", "a.yml:3: params.clipnorm"),
        ("params: {coverage_penalty: 0.2}", "params.coverage_penalty: is not implemented"),
        ("params: {scheduled_sampling_read_probability: 0}", "is not implemented"),
        ("model: TransformerAAN", "TransformerAAN is not implemented"),
        ("model: {type: Transformer, num_units: 100}", "multiple of num_heads"),
        ("params: {gradient_reduction: v1_sum}", "train.batch_size: must be a number"),
        ("params: {horovod: {compression: bf16}}", "params.horovod.compression: should be"),
        ("infer: {n_best: 2}", "infer.n_best: exceeds"),
        ("data: {train_features_file: [a, b], train_labels_file: c}", "multi-source"),
        ("model_dir: !!python/object/apply:os.getcwd []", "a.yml:1: the tag .* is not allowed"),
        ("train:\n  <<: 3", "a.yml:2: expected a mapping"),
        ("model_dir: {{ run }}", "a.yml:1: a key must be a plain name"),
        ("train:\n  seed: !!int many", "a.yml:2: train.seed: should be a valid integer"),
        ("train:\n  <<: {seed: -1}", "a.yml:2: train.seed: should be greater"),
        ("model_dir: a\x07", "a.yml:1: remove control character 0x7"),
        ("a: &a {<<: *a}", "nested deeper than 20"),
        ("a: 1\n---\nb: 2", "a.yml:3: a second document"),
        ("- a", "expected `key: value`"),
        ("a: " + "[" * 5000, "nested deeper than 20"),
        ("a: &a [*a]", "nested deeper than 20"),
        (BOMB, "100,000 values"),
        ("# comment\n" * 200_000, "1,000,000 characters"),
    ],
    ids=lambda text: text[:30],
)
def test_faults_name_their_place(load, text, message):
    with pytest.raises(UserError, match=message):
        load(text)


def test_all_faults_come_at_once(load):
    with pytest.raises(UserError) as error:
        load(
            "train:\n  sed: 1\n  max_step: -1",
            "params:\n  optimizer: Adam\n  typo: 1\neval: {steps: x}",
        )
    assert sorted(line.split(": ")[1] for line in str(error.value).splitlines()) == [
        "eval.steps",
        "params.learning_rate",
        "params.typo",
        "train.max_step",
        "train.sed",
    ]


def test_a_later_file_overrides_another_spelling(load):
    assert load("model: TransformerBig", "model: {dropout: 0.3}").model.type == "TransformerBig"
    model = load("model: {encoder_layers: 5}", "model: {num_layers: 2}").model
    assert model.architecture(None).encoder_layers == 2
    params = load("params: {clip_gradients: 1}", "params: {global_clipnorm: 2}").params
    assert params.clip_gradients == 2
    params = load("auto_config: 1\nparams: {adam_beta1: 0.8}").params
    assert params.optimizer_params == {"beta_1": 0.8, "beta_2": 0.998}


def test_a_folder_may_be_named_like_a_number(load):
    for name in ("2024_01_15", "2024", "007", "2024-01-15"):
        assert load(f"model_dir: {name}").model_dir == name


def test_keys_are_text_whatever_they_look_like(load):
    glossary = load("data: {glossary: {no: nein, on: an, 1: eins, null: nichts}}").data.glossary
    assert glossary == {"no": "nein", "on": "an", "1": "eins", "null": "nichts"}


def test_an_alias_is_a_copy_and_the_first_merge_wins(load):
    config = load(
        "infer: &small {batch_size: 2}\nscore: {<<: *small, <<: {batch_size: 3}}\n"
        "eval: {<<: [*small, {batch_size: 4}]}"
    )
    assert config.score.batch_size == config.eval.batch_size == 2
    config = load("train: &both {average_decay: 0.5}\nparams: *both")
    assert config.params.average_decay == 0.5


def test_off_values(load):
    config = load("params: {horovod: {compression: none}}\ntrain: {keep_checkpoint_max: null}")
    assert config.train.keep_checkpoint_max == 0
    off = "params: {sync_replicas: false}\neval: {export_on_best: false, exporters: no}"
    assert load(off).to_dict() == load("").to_dict()


def test_a_stage_may_name_corpora_by_their_numbers():
    keys = {"data.train_file": ["a", "b"], "train.stages": [{"weights": {2: 0}}]}
    assert load_config([], keys).train.stages[0].weights == {"2": 0}


def test_unknown_keys_can_be_let_through(load):
    with pytest.warns(UserWarning, match="train.old_key"):
        assert load("train: {old_key: 1, seed: 5}", ignore_unknown_keys=True).train.seed == 5


def test_run_dir_data_dir_and_a_tokenization_file(load, tmp_path):
    (tmp_path / "there.tsv").touch()
    (tmp_path / "tok.yml").write_text("mode: aggressive")
    text = "model_dir: m\ndata: {train_file: [there.tsv, absent.tsv], source_tokenization: tok.yml}"
    config = load(text, run_dir="runs", data_dir=str(tmp_path))
    assert config.model_dir == "runs/m"
    assert config.data.train_file == (str(tmp_path / "there.tsv"), "absent.tsv")
    assert config.data.source_tokenization.params == {"mode": "aggressive"}


def test_a_resolved_config_loads_back_the_same_and_quietly(load):
    config = load(
        "auto_config: true\nmodel_dir: '1e5'\nparams: {optimizer: Adafactor, loss_scale: 8,"
        " optimizer_params: {clipping_threshold: null, weight_decay: 1e-7}}\n"
        "train: {memory_budget: 3GB, save_checkpoints_steps: null}\n"
        "data: {source_language: no, source_tokenization: {mode: space}}"
    )
    with warnings.catch_warnings(action="error"):
        assert load(dump_config(config)) == config


def test_the_published_schema_is_current_and_accepts_the_shipped_configs():
    schema = json.loads((ROOT / "config" / "schema.json").read_text())
    assert schema == json_schema()
    for path in (ROOT / "config").glob("*.yml"):
        load_config([path])
        jsonschema.validate(yaml.safe_load(path.read_text()), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"train": {"max_stepz": 1}}, schema)


def test_the_library_passes_over_exactly_the_keys_that_are_not_its_own():
    own = {*Settings.model_fields, *Settings.aliases, *TRANSLATED_KEYS}
    assert set(known_keys("params")) - own == CALLER_KEYS | set(REFUSED_KEYS)
