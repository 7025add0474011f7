"""The verb `clean`."""

import json
from argparse import Namespace

from nmt.checkpoints.safekeeping import empty_folder
from nmt.config.resolver import ResolvedConfig
from nmt.console import warn
from nmt.corpus.cleaning import cleaned, write_lists
from nmt.corpus.corpora import as_read, training_texts
from nmt.errors import UserError


def clean(request: ResolvedConfig, flags: Namespace) -> None:
    data, output = request.config.data, empty_folder(flags.output_dir)
    if not data.train_texts:
        raise UserError(
            "no corpus to clean; set data.train_file, or train_features_file and train_labels_file"
        )
    counts = write_lists([cleaned(text, data) for text in as_read(training_texts(data))], output)
    keys = "example_weights", "train_files_weights", "train_files_shares", "train_alignments"
    for key in [key for key in keys if getattr(data, key)]:
        warn(f"data.{key} does not fit kept.jsonl; to train with it, set data.clean: true instead")
    print(json.dumps(counts))
