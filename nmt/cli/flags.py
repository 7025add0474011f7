"""The verbs and flags of `nmt-main`."""

import argparse
from typing import Any, NoReturn

from nmt import __version__
from nmt.console import warn
from nmt.errors import UserError
from nmt.runtime.cards import CARDS

# Each with its function in this package, and its summary.
VERBS = {
    "train": ("train.train", "train a model, or resume its run"),
    "train_and_eval": ("train.train", "the same as train --with_eval"),
    "check": ("train.check", "validate the config and the data, and print the plan"),
    "clean": ("train.clean", "list the pairs that data.clean keeps and drops"),
    "infer": ("translate.infer", "translate a file, or standard input"),
    "serve": ("translate.serve", "translate over HTTP, for clients of LibreTranslate"),
    "eval": ("translate.evaluate", "print the loss, BLEU and chrF on a validation set"),
    "score": ("translate.score", "print the negative log-probability of given translations"),
    "compare": ("translate.compare", "score models or their translations, and test differences"),
    "average_checkpoints": ("train.average_checkpoints", "average a run's last checkpoints"),
    "import": ("convert.import_model", "make a checkpoint of a Hugging Face or OpenNMT-tf model"),
    "export": ("convert.export", "write a model for CTranslate2, Hugging Face or TF Serving"),
    "update_vocab": ("convert.update_vocab", "add tokens to a model, or change its vocabulary"),
    "report": ("train.report", "draw the curves of one run or several"),
}
PLANNING_VERBS = ("train", "train_and_eval", "check")
_USAGES: dict[str | None, str] = {
    "clean": "--config FILE... --output_dir DIR",
    "compare": "SYSTEM SYSTEM... --features_file FILE --labels_file FILE",
    "import": "SOURCE --output_dir DIR",
    "report": "RUN... --output FILE",
    "serve": "--checkpoint_path MODEL",
}
# OpenNMT-tf's flags that we do not implement, each with the value that leaves it off.
_MISSING_FLAGS = {
    **dict.fromkeys(["export_dir_base", "session_config"]),
    **dict.fromkeys(["chief_host", "worker_hosts", "ps_hosts"], ""),
    "task_type": "chief",
    "task_index": "0",
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.takes_value: list[str] = []

    def value(self, *names: str, **options: Any) -> None:
        self.takes_value += names
        self.add_argument(*names, **{"action": _LastValue, **options})

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see {self.prog} --help")


class _LastValue(argparse.Action):
    given: Any = None

    def __call__(self, _: Any, flags: Any, value: Any, option_string: str | None = None) -> None:
        if self.given not in (None, value):
            warn(f"{option_string} is given twice; using {value}, and not {self.given}")
        self.given = value
        setattr(flags, self.dest, value)


def parse(arguments: list[str]) -> tuple[str, argparse.Namespace]:
    """Takes the verb out first, so that flags may stand on either side of it."""
    takes_value = {option for verb in VERBS for option in _parser(verb).takes_value}
    places = [
        index
        for index, argument in enumerate(arguments)
        if argument in VERBS and (not index or arguments[index - 1] not in takes_value)
    ]
    if not places:
        _parser(None).parse_known_args(arguments or ["--help"])
        raise UserError(f"no verb among the arguments; choose from {', '.join(VERBS)}")
    verb = arguments.pop(places[0])
    flags = _parser(verb).parse_args(arguments)
    for name, off in _MISSING_FLAGS.items():
        if getattr(flags, name) not in (None, off):
            raise UserError(f"--{name} is not implemented; remove it")
    if flags.num_gpus and flags.num_workers not in (None, flags.num_gpus):
        raise UserError("--num_workers contradicts --num_gpus; keep one")
    flags.num_workers = flags.num_workers or flags.num_gpus or 1
    flags.arguments = [verb, *arguments]
    trains = verb in ("train", "train_and_eval")
    starts_workers = flags.num_workers > 1 and verb != "check"
    if not trains and (flags.horovod or starts_workers):
        raise UserError(f"{verb} runs in one process; remove --horovod and --num_workers")
    if flags.model and flags.model_type:
        raise UserError("--model contradicts --model_type; keep one")
    return verb, flags


def _count(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 2**31:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, got {text!r}")
    return int(text)


def _natural(text: str) -> int:
    return 0 if text == "0" else _count(text)


def _level(text: str) -> str:
    return {"WARN": "WARNING", "FATAL": "CRITICAL"}.get(text.upper(), text.upper())


def _parser(verb: str | None) -> _Parser:
    verbs = "\n".join(f"  {name:<22}{summary}" for name, (_, summary) in VERBS.items())
    parser = _Parser(
        prog=f"nmt-main {verb}" if verb else "nmt-main",
        usage=f"nmt-main {verb or 'VERB'} {_USAGES.get(verb, '--config FILE...')} [flags]",
        description=VERBS[verb][1] if verb else f"verbs (each has its own --help):\n{verbs}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )

    def value(name: str, metavar: str, help: str, **options: Any) -> None:
        parser.value(f"--{name}", metavar=metavar, help=help, **options)

    def switch(name: str, help: str, **options: Any) -> None:
        parser.add_argument(f"--{name}", action="store_true", help=help, **options)

    if verb in PLANNING_VERBS:
        switch("with_eval", "insist on a validation set", default=verb == "train_and_eval")
        switch("continue_from_checkpoint", "take the optimizer and step from --checkpoint_path too")
    if verb == "check":
        switch("variables", "list every variable's name and shape")
        value("device", "CARD", f"plan for a GPU that need not be here: {', '.join(CARDS)}")
    if verb == "infer":
        value("features_file", "FILE", "lines, a document or a catalog (default: standard input)")
        value("predictions_file", "FILE", "where to write (default: standard output)")
        switch("log_prediction_time", "report the time taken")
    if verb == "serve":
        value("host", "ADDRESS", "any but 127.0.0.1 needs $NMT_API_KEY", default="127.0.0.1")
        value("port", "N", "0 takes a free one (default: 5000)", type=_natural, default=5000)
    if verb in ("infer", "serve", "eval", "score", "compare", "export"):
        value("source_language", "CODE", "for a model of several languages, the one to read")
        value("target_language", "CODE", "and the one to write")
    if verb in ("infer", "serve", "eval", "compare"):
        value("glossary", "FILE", "terms to follow: two columns, or TBX")
    if verb == "compare":
        parser.add_argument("systems", nargs="+", metavar="SYSTEM", help="a model, or translations")
        value("output", "FILE.html", "a page for a reviewer")
    if verb in ("eval", "compare"):
        value("features_file", "FILE", "the sources, or both sides (default: the config's)")
        value("labels_file", "FILE", "the references")
    if verb == "score":
        value("features_file", "FILE", "the sources", required=True)
        value("predictions_file", "FILE", "the translations to score", required=True)
        value("output_file", "FILE", "where to write (default: standard output)")
    if verb == "average_checkpoints":
        value("output_dir", "DIR", "where to write (default: avg in the run folder)")
        value("max_count", "N", "how many to average (default: 8)", type=_count, default=8)

    if verb == "import":
        parser.add_argument("source", metavar="SOURCE", help="a model's name, folder or checkpoint")
    if verb in ("clean", "import", "export", "update_vocab"):
        names = ["--output_dir", "--export_dir"] if verb == "export" else ["--output_dir"]
        parser.value(*names, metavar="DIR", help="a new folder to write", required=True)
    if verb == "export":
        formats = "ctranslate2, huggingface, saved_model (the default) or checkpoint"
        parser.value("--format", "--export_format", default="saved_model", help=formats)
        kinds = ["float32", "int8", "int16", "float16", "int8_float16"]
        value("quantization", "TYPE", f"for ctranslate2: {', '.join(kinds)}", choices=kinds)
    if verb == "report":
        parser.add_argument("runs", nargs="+", metavar="RUN", help="run folders")
        value("output", "FILE", "the picture to write, .png or .svg", required=True)
        value("by", "AXIS", "step (the default) or time", choices=["step", "time"], default="step")
    if verb == "update_vocab":
        value("add_tokens", "TOKEN", "tokens or language tags to add", nargs="+", action="extend")
        value("add_tokens_file", "FILE", "the same, one on each line")
        value("src_vocab", "FILE", "a new source vocabulary, or SentencePiece model")
        value("tgt_vocab", "FILE", "a new target vocabulary, or SentencePiece model")

    value("config", "FILE", "YAML files, of which later ones win", nargs="+", action="extend")
    value("set", "KEY=VALUE", "override one key, as in train.max_step=100", action="append")
    switch("auto_config", "start from OpenNMT-tf's recipe for the model")
    switch("ignore_unknown_keys", "warn of unknown config keys, instead of stopping")
    value("model_type", "NAME", "a catalog model, such as Transformer or TransformerTiny")
    value("model", "FILE.py", "an OpenNMT-tf Transformer's file, which is read and never run")
    value("model_dir", "DIR", "the run folder, in place of the config's")
    value("run_dir", "DIR", "a folder to put before model_dir")
    value("data_dir", "DIR", "a folder to look for data files in")
    value("checkpoint_path", "DIR", "the model or export to use or, for train, to start from")
    value("seed", "N", "in place of train.seed")
    switch("mixed_precision", "train in float16, with loss scaling")
    levels = ["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL", "NOTSET"]
    value("log_level", "LEVEL", "DEBUG, INFO, WARNING or ERROR", type=_level, choices=levels)
    value("intra_op_parallelism_threads", "N", "threads in an operation", type=_natural, default=0)
    value("inter_op_parallelism_threads", "N", "operations run at once", type=_natural, default=0)
    switch("eager_execution", "run without graphs or XLA, to debug")
    parser.add_argument("--version", action="version", version=f"nmt {__version__}")

    def for_training(text: str) -> str:
        return text if verb in PLANNING_VERBS else argparse.SUPPRESS

    workers = for_training("workers on this machine: one for each GPU, or share of the cores")
    value("num_workers", "N", workers, type=_count)
    value("num_gpus", "N", for_training("the same, but refuse to run without GPUs"), type=_count)
    switch("horovod", for_training("be one rank of a job that horovodrun or srun started"))
    for name in ("gpu_allow_growth", "jit_compile"):  # always on
        switch(name, argparse.SUPPRESS)
    for name in _MISSING_FLAGS:
        value(name, "VALUE", argparse.SUPPRESS)
    return parser
