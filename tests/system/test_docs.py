"""The manual's examples give the output that it shows."""

import graphlib
import os
import re
import subprocess
import sys

import pytest
from harness import BUILD, ROOT, make_certificate, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

pytestmark = pytest.mark.release_only


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(language):
    found = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", found, ids=[page.name for page in found])


@pytest.fixture(autouse=True)
def files_that_examples_name(tmp_path):
    (tmp_path / "client-token").write_text("one")
    (tmp_path / "admin-token").write_text("another")
    make_certificate(tmp_path)


def daemon_for(page, start):
    return start(config=next(iter(blocks(page, "jsonc")), None))


def output_of(command, script, daemon, directory):
    script = re.sub(r"\b8429\b", str(daemon.port), script)
    environment = os.environ | {"PATH": f"{BUILD}:{os.environ['PATH']}", "no_proxy": "*"}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    result = subprocess.run([*command, script], cwd=directory, env=environment, **options)
    return without_date(result.stdout.strip())


def without_date(output):
    return re.sub(r"(?m)^Date: \w{3}, \d\d \w{3} \d{4} \d\d:\d\d:\d\d GMT$", "Date: any", output)


@pages_with("console")
def test_commands(page, start, tmp_path):
    daemon = daemon_for(page, start)
    # A visitor may well try the README's twice.
    for block in blocks(page, "console") * (2 if page.name == "README.md" else 1):
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
            script = f'curl() {{ command curl -sS "$@"; }}; {command}'
            output = output_of(["bash", "-c"], script, daemon, tmp_path)
            assert output == without_date(shown.strip()), command


@pages_with("jsonc")
def test_configurations(page, tmp_path):
    for block in blocks(page, "jsonc"):
        (tmp_path / "example.json").write_text(block)
        assert run("--config", tmp_path / "example.json", "--check-config").stderr == ""


@pytest.mark.parametrize(
    "language, command",
    [
        ("python", [sys.executable, "-c"]),
        ("js", ["node", "--no-warnings", "--input-type=module", "-e"]),
    ],
)
def test_recipes(language, command, start, tmp_path):
    page = ROOT / "docs/recipes.md"
    pairs = re.findall(rf"```{language}\n(.*?)```\s*```text\n(.*?)```", page.read_text(), re.DOTALL)
    script, shown = map("".join, zip(*pairs))
    daemon = daemon_for(page, start)
    assert output_of(command, script, daemon, tmp_path) == shown.strip()

    daemon.stop()
    assert output_of(command, pairs[0][0], daemon, tmp_path).lower().count("true") == 3
    closed = pairs[0][0].replace("open=True", "open=False").replace("Open = true", "Open = false")
    assert output_of(command, closed, daemon, tmp_path).lower().count("false") == 3


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (
                page,
                path,
                anchor,
            )


def test_no_folder_includes_one_above_it():
    layers = re.findall(
        r"^\| `src/(\w+)`", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE
    )
    assert set(layers) == {path.name for path in (ROOT / "src").iterdir() if path.is_dir()}
    for depth, layer in enumerate(layers):
        for source in (ROOT / "src" / layer).rglob("*.[ch]"):
            included = re.findall(r'#include "(\w+)/', source.read_text())
            assert not set(included) & set(layers[:depth]), source


def test_no_modules_include_each_other_in_a_circle():
    """A module is a header and the source of the same name."""
    needs = {}
    for source in (ROOT / "src").rglob("*.[ch]"):
        module = str(source.relative_to(ROOT / "src").with_suffix(""))
        included = set(re.findall(r'#include "([\w/]+)\.h"', source.read_text()))
        needs.setdefault(module, set()).update(included - {module})
    assert "core/rule" in graphlib.TopologicalSorter(needs).static_order()


def test_no_protocol_includes_another():
    sources = list((ROOT / "src/protocol").rglob("*.[ch]"))
    assert sources
    for source in sources:
        included = re.findall(r'#include "protocol/(\w+)/', source.read_text())
        assert set(included) <= {source.parent.name}, source
