"""Tiny models of each Hugging Face family, and what `transformers` computes with them.

`make_hub_models.py` wrote the archive, so tests need neither `transformers` nor PyTorch.
"""

import json
import tarfile
from pathlib import Path

from tools.demo_corpus import sentence_pairs

ARCHIVE = Path(__file__).with_name("hub_models.tar.xz")
T5 = "google-t5/t5-small"
PREFIXES = {
    "marian": {"source_prefix": ">>de<<"},
    "marian-apart": {},
    "m2m100": {"source_prefix": "__en__", "target_prefix": "__de__"},
    "nllb": {"source_prefix": "eng_Latn", "target_prefix": "deu_Latn"},
    "mt5": {"source_prefix": "A cat"},
}
T5_PREFIX = {"source_prefix": "translate English to German: "}

PAIRS = sentence_pairs(300)
LONG = " ".join(source for source, _ in PAIRS[:12])  # reaches T5's far buckets
SOURCES = [source for source, _ in PAIRS[:3]] + ["Zwölf  Boxkämpfer, ☃ und m²!", LONG]
EXAMPLES = list(zip(SOURCES, [*(target for _, target in PAIRS[:4]), LONG], strict=True))
CAPTIONS = [
    ("A man in an orange hat is staring at something.", "Ein Mann mit einem Hut starrt etwas an."),
    ("Two dogs play in the snow!", "Zwei Hunde spielen!"),
]
ODD_LINES = [
    *SOURCES,
    "ﬁne  ½ ｗｉｄｅ\ttabs\u00a0and\u200bspaces",
    "e\u0301\u0323 Vie\u0302\u0323t ™️ 👩‍👩‍👧 ☃☃",
    "日本語とภาษาไทย, ▁marks▁ and _______",
    "0000000 ......... aaaaaaa",
    "",
]
ADDED_WORDS = ["Kubernetes", "<b>"]
LINES_WITH_WORDS = ["The <b>Kubernetes cat", "aKubernetes."]


def build(name, folder):
    """Unpacks a model. `name` is a family, `FAMILY-saved`, `nllb-legacy` or `mt5-words`."""
    folder.mkdir(parents=True)
    with tarfile.open(ARCHIVE) as archive:
        for member in archive:
            if Path(member.name).parent.name == name:
                (folder / Path(member.name).name).write_bytes(archive.extractfile(member).read())
    assert any(folder.iterdir()), f"the archive has no {name}"
    return folder


def recorded(kind, name):
    """The `outputs` or the `tokens` of a model, as `make_hub_models.py`'s functions gave them."""
    with tarfile.open(ARCHIVE) as archive:
        return json.load(archive.extractfile("recorded.json"))[kind][name]
