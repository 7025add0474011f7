"""Where `infer` and `score` write, and into which language a catalog is filled."""

import errno
import os
from dataclasses import replace

import pytest
from lxml import etree

from nmt.errors import RunError, UserError
from nmt.inference.files import score_file
from nmt.inference.output import open_output
from nmt.tokens.codec import Codec, TrainedDirection
from nmt.tokens.subwords import Subwords, learn_subwords
from tests.inference.test_pipeline import Lookup, model_of
from tests.support import write_lines
from tools.demo_corpus import sentence_pairs


@pytest.fixture(scope="module")
def codec():
    pieces = Subwords(learn_subwords([line for pair in sentence_pairs(40) for line in pair], 400))
    return Codec(pieces, pieces)


def write(path, content=b"new\n"):
    with open_output(str(path)) as file:
        file.write(content)


def test_a_failure_keeps_the_earlier_output(codec, tmp_path, monkeypatch):
    def fail_on_text(_, lines, *rest):
        if lines:
            raise MemoryError
        return []

    source, output = (write_lines(tmp_path / name, [name]) for name in ("in", "out"))
    monkeypatch.setattr(Lookup, "search", fail_on_text)
    monkeypatch.setattr(Lookup, "token_losses", fail_on_text)
    with pytest.raises(MemoryError):
        model_of(codec).translate_file(source, output)
    with pytest.raises(MemoryError):
        score_file(model_of(codec).opened, source, source, output)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "in": "in\n",
        "out": "out\n",
    }


def test_an_error_names_the_file_and_the_cause(tmp_path):
    with pytest.raises(RunError, match="^/dev/full: .*No space left"):
        write("/dev/full")
    (tmp_path / "loop").symlink_to("loop")
    for name, cause in (("no/out", "No such file"), ("", "Is a directory"), ("loop", "links")):
        with pytest.raises(UserError, match=f"^{tmp_path / name}: .*{cause}"):
            write(tmp_path / name)


def test_a_link_and_permissions_stay(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    link.symlink_to(real)
    write(link, b"old\n")
    real.chmod(0o600)
    write(link)
    assert link.is_symlink() and real.read_text() == "new\n"
    assert real.stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_the_files_own_permission_decides(tmp_path):
    write(path := tmp_path / "out", b"old\n")
    path.chmod(0o400)
    with pytest.raises(UserError, match="Permission denied"):
        write(path)
    path.chmod(0o600)
    tmp_path.chmod(0o500)
    write(path)
    assert path.read_text() == "new\n"


def test_a_mounted_file_is_written_in_place(tmp_path, monkeypatch):
    def busy(*paths):
        raise OSError(errno.EBUSY, "Device or resource busy")

    write(path := tmp_path / "out", b"old\n")
    monkeypatch.setattr(type(path), "replace", busy)
    write(path)
    assert path.read_text() == "new\n" and list(tmp_path.iterdir()) == [path]


def test_streams_and_descriptors_are_written_through(tmp_path, capfd):
    os.write(1, b"before\n")
    write("/dev/stdout")
    assert capfd.readouterr().out == "before\nnew\n"
    write(log := tmp_path / "log", b"old\n")
    with open(log, "ab") as file:
        write(f"/dev/fd/{file.fileno()}")
    assert log.read_text() == "old\nnew\n"
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(pipe)
        assert reader.read() == b"new\n"


def fill(model, tmp_path, job, **keys):
    (tmp_path / "in.xlf").write_text(job)
    model.translate_file(tmp_path / "in.xlf", tmp_path / "out.xlf", **keys)
    return etree.parse(tmp_path / "out.xlf").getroot()


def test_each_file_of_a_job_gets_its_own_language(codec, tmp_path, monkeypatch):
    unit = "<body><trans-unit><source>a</source></trans-unit></body>"
    files = (f'<file target-language="{code}">{unit}</file>' for code in ("de", "fr-CA", "it"))
    job = f'<xliff version="1.2">{"".join(files)}</xliff>'
    german, french = (tuple(ids) for ids in codec.source.encode(["der", "man"]))
    known = TrainedDirection("en", "de", german, ()), TrainedDirection("en", "fr", french, ())
    search = Lookup.search

    def say_prefix(self, sources, numbers, codec, config):
        return search(self, [list(codec.prefixes[0]) for _ in sources], numbers, codec, config)

    def targets(model, **keys):
        with pytest.warns(UserWarning, match="the entries for (it|de|fr-CA) are left as they"):
            return [file.findtext(".//target") for file in fill(model, tmp_path, job, **keys)]

    assert targets(model_of(replace(codec, directions=known[1:]))) == [None, "a", None]
    monkeypatch.setattr(Lookup, "search", say_prefix)
    several = model_of(replace(codec, directions=known))
    assert targets(several) == ["der", "man", None]
    assert targets(several, target_language="fr") == [None, "man", None]
    with pytest.raises(UserError, match="several target languages.*--target_language"):
        fill(model_of(codec), tmp_path, job)


def test_a_job_from_another_language_is_refused_unless_the_user_knows_better(codec, tmp_path):
    unit = "<unit><segment><source>a dog</source></segment></unit>"
    job = f'<xliff version="2.0" srcLang="{{}}" trgLang="de"><file>{unit}</file></xliff>'.format
    known = TrainedDirection("en", "de", (), ()), TrainedDirection("es", "de", (), ())
    for directions in (known[:1], known):
        model = model_of(replace(codec, directions=directions), {"data": {"source_language": "en"}})
        with pytest.raises(UserError, match=r"\bfr\b"):
            fill(model, tmp_path, job("fr"))
        for language, keys in (("en-GB", {}), ("C", {}), ("fr", {"source_language": "en"})):
            assert fill(model, tmp_path, job(language), **keys).findtext(".//target") == "ein Hund"


def test_a_structured_file_is_not_translated_as_plain_lines(codec, tmp_path):
    (source := tmp_path / "en.json").write_text('{"title": "a dog"}')
    with pytest.raises(UserError, match="would break this format.*rename it to .txt"):
        model_of(codec).translate_file(source, tmp_path / "de.json")
    assert list(tmp_path.iterdir()) == [source]


def test_xliff_2_gets_its_target_language(codec, tmp_path):
    unit = "<unit><segment><source>a dog</source></segment></unit>"
    job = f'<xliff version="2.0" srcLang="en"><file>{unit}</file></xliff>'
    model = model_of(replace(codec, directions=(TrainedDirection("en", "German", (), ()),)))
    assert fill(model, tmp_path, job).get("trgLang") == "de"
    with pytest.raises(UserError, match="needs a trgLang.*--target_language"):
        fill(model_of(codec), tmp_path, job)
