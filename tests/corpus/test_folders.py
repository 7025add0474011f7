import gzip
import shutil

import pytest

from nmt.checkpoints.safekeeping import refuse_to_erase
from nmt.corpus.input_files import data_files
from nmt.errors import UserError
from nmt.planning.describe_data import data_lines
from tests.corpus.formats import (
    CASES,
    DE_EN,
    EN_DE,
    PAIRS,
    WRITERS,
    catalog,
    memory,
    opus,
    read,
    save,
    text_of,
    turned,
    zipped,
)
from tests.support import load_config, plan_of


def fill(folder, files):
    for name, content in files.items():
        save(folder / name, content)
    return folder


def plan_for(folder, **data):
    files = {"train_features_file": None, "train_labels_file": None}
    return plan_of(folder, folder, data=files | {"subwords": None, "vocabulary_size": 99} | data)


def test_a_folder_is_one_corpus_in_the_order_of_its_names(tmp_path):
    pairs = {ending: (f"in {ending}", f"als {ending}") for ending in sorted(WRITERS)}
    files = {f"[a]/{ending}/a.{ending}": WRITERS[ending]([pairs[ending]]) for ending in WRITERS}
    clutter = ["README.md", ".git/a.tsv", "~$a.xlsx", "._a.csv", "a.pot", "notes.txt"]
    fill(tmp_path, files | {f"[a]/{name}": "clutter" for name in clutter})
    (tmp_path / "[a]/circle").symlink_to(tmp_path / "[a]")
    with pytest.warns(UserWarning, match="leaving out notes.txt, going by"):
        assert read(tmp_path / "[a]", **EN_DE) == list(pairs.values())
    assert read(tmp_path / "*/t*/a.*", **EN_DE) == [pairs["tmx"], pairs["tsv"]]
    with pytest.raises(UserError, match="no file matches"):
        read(tmp_path / "*.csv")


def test_opus_zipped_or_unpacked(tmp_path):
    archive = save(tmp_path / "de-en.txt.zip", zipped(opus(PAIRS) | {"__MACOSX/._a.tsv": "x"}))
    folder = fill(tmp_path / "books", opus(PAIRS))
    packed = {f"{name}.gz": gzip.compress(text.encode()) for name, text in opus(PAIRS).items()}
    for path in (archive, folder, folder / "Books.*", fill(tmp_path / "packed", packed)):
        assert read(path, **EN_DE) == PAIRS and read(path, **DE_EN) == turned(PAIRS)
        with pytest.raises(UserError, match="Books.de-en.de.*Books.de-en.en.*source_language"):
            read(path)
    save(archive, zipped(opus(PAIRS) | {"Books.de-en.de": "one line\n"}))
    with pytest.raises(UserError, match="zip/Books.de-en.en has 4 lines and .* has 1"):
        read(archive, **EN_DE)


def test_files_in_other_languages_are_left_out(tmp_path):
    french = [("Yes", "Oui")]
    files = {"de.po": catalog(PAIRS), "fr.po": catalog(french, "fr")}
    fill(tmp_path, files)
    with pytest.raises(UserError, match="de.po has en to de, but .*fr.po has en to fr"):
        read(tmp_path)
    fill(tmp_path, {"fr.tmx": memory(french, ("en", "fr")), "fr.csv": "en,fr\nYes,Oui"})
    with pytest.warns(UserWarning, match="does not have en and de: .*fr.csv, .*fr.po, .*fr.tmx"):
        assert read(tmp_path, **EN_DE) == PAIRS
    with pytest.raises(UserError, match="it has en and de, not de and fr"):
        read(tmp_path, source_language="de", target_language="fr")
    save(tmp_path / "it.po", catalog([("Yes", "Sì")], None))
    with pytest.raises(UserError, match="several languages, and .*it.po name none"):
        read(tmp_path, **EN_DE)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["train-0.tsv", "test-0.tsv"], "training files, but also test-0.tsv"),
        (["a.tsv", "a.tsv.gz"], "a.tsv would be read compressed too"),
        (["a.en", "a.de", "b.en"], "one file each for en and de, found b.en"),
        (["README"], "there is no corpus in it"),
    ],
)
def test_a_folder_that_would_mislead_is_refused(names, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read(fill(tmp_path, dict.fromkeys(names, "a\tb\n")), **EN_DE)


def test_the_identity_follows_what_is_read(tmp_path):
    folder = fill(tmp_path / "a", {"1.tsv": "a\tb\n", "2.tsv": "c\td\n"})
    seen = [text_of(folder).identity]
    assert text_of(shutil.copytree(folder, tmp_path / "moved")).identity == seen[0]
    for change in (
        lambda: save(folder / "3.tsv", "e\tf\n"),
        lambda: save(folder / "3.tsv", "e\tg\n"),
        lambda: (folder / "1.tsv").rename(folder / "4.tsv"),
    ):
        change()
        assert text_of(folder).identity not in seen
        seen.append(text_of(folder).identity)


def test_the_plan_counts_what_is_left_out_also_from_the_cache(tmp_path):
    data = EN_DE | {"train_file": str(CASES / "*.po"), "eval_file": str(CASES / "version-1.2.xlf")}
    for _ in range(2):
        with pytest.warns(UserWarning, match="not evaluating on 1 not translated"):
            plan = plan_for(tmp_path, **data)
        counts = "4 pairs kept, 3 dropped (1 fuzzy, 1 not translated, 1 obsolete)"
        assert next(data_lines(plan))[1].endswith(counts)
        assert [pair[:2] for pair in plan.eval_sets["eval"]] == PAIRS


def test_the_files_of_a_folder_are_guarded(tmp_path):
    folder = fill(tmp_path / "data", {"a.tsv": "a\tb\n", "b.tsv": "c\td\n"})
    with pytest.raises(UserError, match="takes in .*b.tsv, which is a validation set"):
        plan_for(tmp_path, train_file=str(folder), eval_file=str(folder / "b.tsv"))
    config = plan_for(tmp_path, train_file=str(folder)).config
    with pytest.raises(UserError, match="is the input too"):
        refuse_to_erase(folder / "a.tsv", data_files(config))


def test_a_pattern_is_looked_for_in_data_dir(tmp_path):
    folder = fill(
        tmp_path / "[data]", {"a.tsv": "a\tb\n", "run.yml": "data: {train_file: '*.tsv'}"}
    )
    config = load_config([str(folder / "run.yml")], data_dir=str(folder))
    assert read(config.data.train_file[0]) == [("a", "b")]
