"""The suite that tunes t5-small on German catalogs from Debian, and tests it on other programs'."""

import json
import subprocess
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polib
from sacrebleu import corpus_chrf

import nmt
from nmt.cache import Cache
from nmt.corpus.pairs import Pair
from nmt.evaluation.scorers import Judge, total
from nmt.planning.recipes.corpus_size import SEARCH
from nmt.text import read_lines
from nmt.tokens.characters import missing_characters
from nmt.tokens.markup.markup import Markup
from nmt.tokens.markup.terms import Glossary, uses
from tools.benchmarks.bench import NMT, Bench
from tools.benchmarks.measure import header, measure, row
from tools.configs import with_keys

MODEL = "google-t5/t5-small"
PACKAGES = {
    "train": "vlc-l10n util-linux-locales pidgin-data libgtk-3-common",
    "validation": "evince-common gedit-common nautilus-data wget gnumeric-common shotwell-common",
    "test": "gthumb-data file-roller gparted-common eog deja-dup findutils diffutils grep",
}
RUNS: dict[str, dict[str, Any]] = {
    # As release 0.3.1 tunes: with Adam, which a rate implies, and greedy search.
    "plain": {
        "data": {"add_missing_characters": False, "placeholders": False},
        "params": {"learning_rate": 5e-4, "beam_width": 1},
    },
    "placeholders": {"data": {"placeholders": True}, "params": {"lexicon_weight": 1}},
    "terms": {
        "data": {"placeholders": True, "glossary": "glossary.jsonl"},
        "params": {"lexicon_weight": 1},
    },
}
Texts = tuple[str, str]


def catalogs(bench: Bench) -> None:
    """t5-small tuned on software's catalogs: characters, placeholders, terms and the export"""
    write_catalogs(folder := bench.folder / "catalogs")
    for name, keys in RUNS.items():
        tune(bench, folder, name, keys)
    characters = "Not in the vocabulary", "Not written when shown"
    header(
        "", "chrF", "Greedy", "Beam 4", *characters, "Placeholders kept", "msgfmt", "Export equal"
    )
    for name in RUNS:
        row(name, *_shipped(folder, name))
    print()
    _terms(folder)


def tune(bench: Bench, folder: Path, name: str, keys: dict[str, Any]) -> None:
    """Trains the run `name`, and exports its best checkpoint to `name/served`."""
    (path := folder / f"{name}.yml").write_text(json.dumps(with_keys(config(folder), keys)))
    command = [*NMT, "train", "--config", path.name, "--model_dir", name]
    measure(command, folder, **bench.environment)
    flags = ["--checkpoint_path", f"{name}/best", "--output_dir", f"{name}/served"]
    measure([*NMT, "export", "--format", "ctranslate2", *flags], folder)


def _shipped(folder: Path, name: str) -> list[object]:
    run, pairs = f"{name}/best", read(folder, "test")
    model, sources = nmt.load(folder / run), [pair.source for pair in pairs]
    served = nmt.load(folder / name / "served")
    texts, greedy = served.translate(sources), served.translate(sources, beam_width=1)
    beam = served.translate(sources, **SEARCH, lexicon_weight=0)
    own = model.translate(sources[::4], beam_width=1)  # the checkpoint is slower
    references = [Pair("", pair.target) for pair in pairs]
    lacking = missing_characters(model.opened.codec, [], references, Cache())
    catalog = polib.pofile(str(folder / "test/gparted.po"))
    for entry in catalog:
        entry.msgstr, entry.msgstr_plural = "", dict.fromkeys(entry.msgstr_plural, "")
    catalog.save(str(folder / "empty.po"))
    files = ["--features_file", "empty.po", "--predictions_file", f"{name}.po"]
    measure([*NMT, "infer", "--checkpoint_path", run, *files], folder)
    check = ["msgfmt", "--check", "--use-fuzzy", "-o", "checked.mo", f"{name}.po"]
    is_valid = not subprocess.run(check, cwd=folder, capture_output=True).returncode
    return [
        *(_chrf(found, pairs) for found in (texts, greedy, beam)),
        " ".join(lacking) or 0,
        " ".join(_unwritten(served, references)) or 0,
        _share("placeholders", Judge(), pairs, texts),
        "passes" if is_valid else "fails",
        f"{sum(map(str.__eq__, own, greedy[::4])) / len(own):.1%}",
    ]


def _unwritten(model: nmt.Model, references: list[Pair]) -> list[str]:
    """Of the characters that the untuned model lacks, those that it does not even copy."""
    untuned = nmt.load(MODEL).opened.codec
    characters = missing_characters(untuned, [], references, Cache())
    words = [word for pair in references for word in pair.target.split(" ")]
    samples = (min((word for word in words if c in word), key=len) for c in characters)
    texts = model.translate(f"The sign says {word} in red" for word in samples)
    return [c for c, text in zip(characters, texts, strict=True) if c not in text]


def _terms(folder: Path) -> None:
    unseen, pairs = str(folder / "unseen-terms.jsonl"), read(folder, "with-terms")
    judge = Judge(markup=Markup((), Glossary(term[:2] for term in read(folder, "unseen-terms"))))
    header("", "Unseen terms used", "chrF")
    for name, glossary in (("placeholders", None), ("terms", None), ("terms", unseen)):
        model = nmt.load(folder / name / "served", {"data.glossary": glossary})
        texts = model.translate(pair.source for pair in pairs)
        scores = _share("terms", judge, pairs, texts), _chrf(texts, pairs)
        row(name + ", given them" * bool(glossary), *scores)


def read(folder: Path, name: str) -> list[Pair]:
    return [Pair(*json.loads(line).values()) for line in read_lines(folder / f"{name}.jsonl")]


def _chrf(texts: list[str], pairs: list[Pair]) -> str:
    return f"{corpus_chrf(texts, [[pair.target for pair in pairs]]).score:.2f}"


def _share(name: str, judge: Judge, pairs: list[Pair], texts: list[str]) -> str:
    return f"{total(judge.tallies(name, pairs, texts)[name]):.1f}%"


def write_catalogs(folder: Path) -> None:
    """A folder of PO files for each part, and a glossary of the training ones' short entries."""
    for part, packages in PACKAGES.items():
        download(folder, part, packages)
    training = pairs_of(folder / "train")
    test = unlike(training, pairs_of(folder / "test"))
    sources, targets = (" ".join(side).casefold() for side in zip(*training, strict=True))
    unseen = [
        (source, target)
        for source, target in terms_of(test)
        if source.casefold() not in sources or target.casefold() not in targets
    ]
    glossary = Glossary(unseen)
    hits = ((pair, list(glossary.hits(pair[0]))) for pair in test if len(pair[0].split()) > 2)
    with_terms = [
        pair
        for pair, found in hits
        if found and all(uses(pair[1], hit.translations[0]) for hit in found)
    ]
    for name, pairs in (
        ("train", training),
        ("validation", pairs_of(folder / "validation")[::32]),
        ("test", test),
        ("with-terms", with_terms),
        ("glossary", _consistent(terms_of(training), training)),
        ("unseen-terms", unseen),
    ):
        lines = (json.dumps({"en": source, "de": target}) + "\n" for source, target in pairs)
        (folder / f"{name}.jsonl").write_text("".join(lines))


def download(folder: Path, part: str, packages: str) -> None:
    """Puts the packages' German catalogs into `folder/part`, as PO files."""
    (unpacked := folder / "packages" / part).mkdir(parents=True)
    (folder / part).mkdir()
    measure(["apt-get", "download", *packages.split()], unpacked)
    for package in unpacked.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, unpacked], check=True)
    for path in unpacked.glob("usr/share/locale/de/LC_MESSAGES/*.mo"):
        subprocess.run(["msgunfmt", path, "-o", folder / part / f"{path.stem}.po"], check=True)


def unlike(known: list[Texts], pairs: list[Texts]) -> list[Texts]:
    seen = {_gist(source) for source, _ in known}
    return [pair for pair in pairs if _gist(pair[0]) not in seen]


def _gist(source: str) -> str:
    """What two strings share if the model sees them alike, or nearly so."""
    return "".join(filter(str.isalnum, Markup(()).masked(source, source)[0])).casefold()


def pairs_of(folder: Path) -> list[Texts]:
    """The first translation of each text, on one line."""
    pairs: dict[str, str] = {}
    for path in sorted(folder.glob("*.po")):
        for entry in polib.pofile(str(path)):
            source, target = (
                " ".join(filter(None, text.replace("\n", " ").replace("\t", " ").split(" ")))
                for text in (entry.msgid, entry.msgstr)
            )
            if source and target and "translator" not in source and len(source) < 300:
                pairs.setdefault(source, target)
    return list(pairs.items())


def terms_of(pairs: Iterable[Texts]) -> list[Texts]:
    """Entries of one or two words, which are mostly the names of things."""
    return [
        pair
        for pair in pairs
        if all(len(side.split()) < 3 and len(side) > 3 for side in pair)
        and all(side.replace(" ", "").replace("-", "").isalpha() for side in pair)
        and pair[0] != pair[1]
    ]


def _consistent(terms: list[Texts], pairs: list[Texts]) -> list[Texts]:
    """Those that the translators mostly used in sentences too, as a term base would have them."""
    glossary, met, used = Glossary(terms), Counter[str](), Counter[str]()
    for source, target in pairs:
        for hit in glossary.hits(source):
            met[hit.translations[0]] += 1
            used[hit.translations[0]] += uses(target, hit.translations[0])
    return [term for term in terms if 3 <= used[term[1]] >= 0.8 * met[term[1]]]


def config(folder: Path) -> dict[str, Any]:
    """The README's recipe, cut short."""
    files = {"train_file": f"{folder}/train.jsonl", "eval_file": f"{folder}/validation.jsonl"}
    languages = {"source_language": "en", "target_language": "de"}
    train = {"init_from": MODEL, "batch_type": "tokens", "max_step": 240}
    return {
        "data": files | languages | {"source_prefix": "translate English to German:"},
        "params": {"freeze_variables": ["encoder", "embeddings"], "maximum_decoding_length": 120},
        "train": train | {"effective_batch_size": 512, "maximum_features_length": 128},
        "eval": {"steps": 240},
    }
