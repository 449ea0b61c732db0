"""The manual's examples run, and its links resolve."""

import os
import re
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import typer

from spikegate import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def read_code_blocks(page, language_pattern):
    return re.findall(rf"^```({language_pattern})\n(.*?)^```", page.read_text(), re.S | re.M)


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    ("page_name", "language_pattern", "expected_files"),
    [
        pytest.param(
            "walkthrough", "sh|python", ["first.fst", "build/top.bit"], marks=pytest.mark.routed
        ),
        pytest.param("commands", "python", ["network.npz"], marks=pytest.mark.slow),
        pytest.param("events", "python", [], marks=pytest.mark.slow),
        ("importing", "python", ["network.npz"]),
    ],
)
def test_examples_run(page_name, language_pattern, expected_files, tmp_path):
    """The working directory has a space in its name, and contains the user's own model.py."""
    (working_directory := tmp_path / "my project").mkdir()
    (working_directory / "model.py").write_text("raise SystemExit('the wrong model.py')")
    search_path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    for language, code in read_code_blocks(ROOT / f"docs/{page_name}.md", language_pattern):
        process = subprocess.run(
            ["sh", "-ec", code] if language == "sh" else [sys.executable, "-c", code],
            cwd=working_directory,
            env=os.environ | {"PATH": search_path},
            capture_output=True,
            text=True,
        )
        assert not process.returncode, f"{code}\n{process.stderr}"
    assert all((working_directory / name).stat().st_size for name in expected_files)


def test_documented_commands_parse():
    """Covers the examples that cannot run here: they need a board, external data or hours."""
    group = typer.main.get_command(cli.create_application())
    pattern = r"^(?:spikegate |python -m (?:quant|rtl|sim|model|sensing)\.)(\w+)((?: .*)?)$"
    text = "".join(code for page in PAGES for _, code in read_code_blocks(page, "sh|console"))
    command_lines = re.findall(pattern, text.replace("\\\n", " "), re.M)
    assert len(command_lines) > 25
    for name, arguments in command_lines:
        group.commands[name].make_context(name, shlex.split(arguments, comments=True))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for link_path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / link_path if link_path else page
        assert target.is_file()
        if anchor:
            assert anchor in list_anchors(target)
