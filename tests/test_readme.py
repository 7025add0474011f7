"""The README's commands, in a new environment that has only what the README installs.

The other tests run beside `transformers` and the rest of the `dev` extra, which hold some
libraries back and supply others that a user may lack.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from contextlib import ExitStack

import pytest
import xlsxwriter
import yaml
from packaging.requirements import Requirement

from tests.support import ROOT, write_lines
from tools.configs import with_keys
from tools.demo_corpus import sentence_pairs
from tools.server import running

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
SECTIONS = ("Train on your own files", "Fine-tune and ship")
README_URL = "http://127.0.0.1:5000"
BRIEF = {
    "data": {"hold_out": 4},
    "params": {"maximum_decoding_length": 20},
    "train": {"max_step": 2, "effective_batch_size": 256, "batch_type": "tokens"},
}


def users_requirements():
    extras = PROJECT["optional-dependencies"]
    lines = [line for name in extras.keys() - {"all", "dev", "test"} for line in extras[name]]
    return [Requirement(line) for line in (*PROJECT["dependencies"], *lines)]


def bounds(requirement):
    return {specifier.operator: specifier.version for specifier in requirement.specifier}


def code_blocks(section):
    text = (ROOT / "README.md").read_text().split(f"\n## {section}\n")[1].split("\n## ")[0]
    return re.findall(r"(?s)```(\w+)\n(.*?)```", text)


def write_inputs(folder):
    pairs = sentence_pairs(60)
    with xlsxwriter.Workbook(folder / "strings.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([("en", "de"), *pairs]):
            sheet.write_row(number, 0, row)
    # T5 lacks ő, so the export has to rewrite its tokenizer.json.
    units = (
        f'<tu><tuv xml:lang="en"><seg>{source} Győr</seg></tuv>'
        f'<tuv xml:lang="de"><seg>{target} Győr</seg></tuv></tu>'
        for source, target in pairs
    )
    write_lines(folder / "memory.tmx", ["<tmx><body>", *units, "</body></tmx>"])
    write_lines(folder / "test.en", ["The dog runs.", "The house is small."])


def copy_of_the_checkout(folder):
    """Without `build/`, whose stale modules would get into the wheel."""
    shutil.copytree(ROOT / "nmt", folder / "nmt", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    return folder


def test_every_dependency_has_both_bounds():
    assert [str(r) for r in users_requirements() if bounds(r).keys() != {">=", "<"}] == []


@pytest.mark.parametrize("versions", ["newest", pytest.param("lowest", marks=pytest.mark.slow)])
def test_the_readme_leads_from_a_plain_install_to_a_served_model(tmp_path, versions):
    venv, work = tmp_path / "venv", tmp_path / "work"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    environment |= {"PATH": f"{venv / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    environment |= {"PIP_COMPILE": "0", "PIP_QUIET": "1"}
    if versions == "lowest":
        pins = [f"{r.name}=={bounds(r)['>=']}" for r in users_requirements()]
        environment["PIP_CONSTRAINT"] = write_lines(tmp_path / "lowest.txt", pins)

    printed, url = [], README_URL

    def execute(kind, text, folder):
        command = {"sh": ["bash", "-ec"], "python": ["python", "-c"]}[kind]
        printed.append(subprocess.check_output([*command, text], cwd=folder, env=environment))

    work.mkdir()
    write_inputs(work)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, venv)  # pytest keeps its last folders, and this has gigabytes
        for section in SECTIONS:
            (work / "test.de").unlink(missing_ok=True)
            for kind, text in code_blocks(section):
                if text.startswith("pip install"):
                    execute(kind, text, clone := copy_of_the_checkout(tmp_path / "clone"))
                    shutil.rmtree(clone)
                elif kind == "yaml":
                    config = with_keys(yaml.safe_load(text), BRIEF)
                    (work / "run.yml").write_text(yaml.safe_dump(config))
                else:
                    text, *last = re.split(r"(?m)^(?=nmt-main serve)", text)
                    execute(kind, text.replace(README_URL, url), work)
                    if last:  # it runs on, and takes a free port
                        command = shlex.split(last[0], comments=True)
                        server = running(command, tmp_path / "log", cwd=work, env=environment)
                        url = stack.enter_context(server).url
            translations = (work / "test.de").read_text().splitlines()
            assert len(translations) == 2
    assert "Hund" in translations[0] and "Haus" in translations[1]
    assert b"Haus" in printed[-1] and b"%s" in printed[-1]
