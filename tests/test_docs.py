"""The examples in the documentation run, and its generated parts are current.

To rewrite the table of parts: python tests/test_docs.py
"""

import doctest
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from servers import Server
from support import few_of, run_python

import omdkit
from omdkit.spec.catalogue import catalogue
from omdkit.spec.registry import PLURALS

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("plugins/*/README.md")),
]
BLOCK = r"^(<!-- output -->\n)?```(\w+)\n(.*?)^```"
FIRST_READ = ROOT / "README.md", ROOT / "docs/python.md"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def commands(block):
    found = (re.search(r"(?:^|/)omdkit (.*)", line) for line in block.splitlines())
    return [shlex.split(command[1]) for command in found if command]


def is_among(line, output):
    """Up to the last digits, which differ between processors."""

    def words(text):
        return [f"{float(w):.2g}" if re.fullmatch(r"-?\d+\.\d+", w) else w for w in text.split()]

    return words(line) in map(words, output.splitlines())


def shown(page):
    return str(page.relative_to(ROOT))


def test_links_lead_somewhere():
    texts = {page: page.read_text(encoding="utf-8") for page in PAGES}
    links = [(page, own) for page in PAGES for own in re.findall(r"\]\(([^)]+)", texts[page])]
    assert len(links) > len(PAGES)
    for page, link in links:
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        titles = re.findall(r"^#+ (.*)", texts.get(target.resolve(), ""), re.M)
        assert anchor in [
            "",
            *(re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles),
        ]


@pytest.mark.parametrize(
    "page",
    few_of(
        [page for page in PAGES if blocks(page, "python") or blocks(page, "sh")],
        FIRST_READ.__contains__,
    ),
    ids=shown,
)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "docs/examples", tmp_path / "docs/examples")
    monkeypatch.chdir(tmp_path)
    namespace, out = {"__name__": "__main__"}, ""
    text = page.read_text(encoding="utf-8")
    for is_output, language, block in re.findall(BLOCK, text, re.M | re.S):
        if language == "python":
            exec(block, namespace)
        for command in commands(block) if language == "sh" else ():
            done = run_python("-m", "omdkit", *command)
            out = done.stderr + done.stdout
        for line in block.splitlines() if is_output else ():
            assert is_among(line, out), out
    for test in (own for name, own in namespace.items() if name.startswith("test_")):
        for case in test.pytestmark[0].args[1]:
            test(case)
    if page.name == "tutorial.md":
        follow_the_tutorials_requests(text)


def follow_the_tutorials_requests(text):
    folder, *flags = re.search(r"^omdkit serve (.*)", text, re.M)[1].split()
    with Server(folder, *flags) as client:
        requests = re.findall(r"^curl localhost:8000(\S+)(?: -d '(.*)')?", text, re.M)
        *_, status = (client(route, json.loads(body or "null")) for route, body in requests)
    with Server(folder) as client:
        assert client("/status")["rounds"] == status["rounds"] == 241
    assert status["pending"] == 0


@pytest.mark.full
@pytest.mark.parametrize("name", omdkit.__all__)
def test_the_reference_has_each_name_and_its_examples_run(name, tmp_path, monkeypatch):
    pages = (ROOT / "docs" / own for own in ("api.md", "plugin-api.md"))
    assert any(f"::: omdkit.{name}\n" in page.read_text(encoding="utf-8") for page in pages)
    shutil.copytree(ROOT / "docs/examples", tmp_path / "docs/examples")
    monkeypatch.chdir(tmp_path)
    for test in doctest.DocTestFinder().find(getattr(omdkit, name), globs={"omdkit": omdkit}):
        assert not doctest.DocTestRunner(verbose=False).run(test).failed


def test_the_tutorial_shows_the_real_package():
    text = (ROOT / "docs/plugins.md").read_text(encoding="utf-8")
    files = re.findall(r"<!-- (\S+) -->\n```\w+\n(.*?)```", text, re.S)
    assert len(files) == 2
    for path, source in files:
        assert source == (ROOT / path).read_text(encoding="utf-8")


def parts_page():
    lines = ["# Parts", "", "Generated from the registry. `omdkit list` shows plugins' parts too."]
    for kind, plural in PLURALS.items():
        if kind != "theorem":
            lines += [
                "",
                f"## {plural.capitalize()}",
                "",
                "| Name | Parameters | What it is |",
                "|---|---|---|",
            ]
            for own in (own for own in catalogue() if (own.kind, own.package) == (kind, "omdkit")):
                cells = (
                    f"`{own.name}`",
                    own.signature,
                    own.summary.replace("|", r"\|").replace("*", r"\*"),
                )
                lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def test_the_table_of_parts_is_current():
    assert (ROOT / "docs/parts.md").read_text(encoding="utf-8") == parts_page()


if __name__ == "__main__":
    (ROOT / "docs/parts.md").write_text(parts_page(), encoding="utf-8")
