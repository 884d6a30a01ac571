"""The examples in the documentation run, and its generated parts are current.

To rewrite the table of parts: python tests/test_docs.py
"""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import few_of

from omdkit.spec.catalogue import catalogue
from omdkit.spec.registry import PLURALS

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("plugins/*/README.md")),
]
FIRST_READ = ROOT / "README.md", ROOT / "docs/python.md"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def commands(page):
    found = (
        re.search(r"(?:^|/)omdkit (.*)", line) for line in "".join(blocks(page, "sh")).splitlines()
    )
    return [shlex.split(command[1]) for command in found if command]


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
        [page for page in PAGES if blocks(page, "python") or commands(page)],
        FIRST_READ.__contains__,
    ),
    ids=shown,
)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "docs/examples", tmp_path / "docs/examples")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(block, namespace)
    for command in commands(page):
        subprocess.run([sys.executable, "-m", "omdkit", *command], check=True)
    for test in (own for name, own in namespace.items() if name.startswith("test_")):
        for case in test.pytestmark[0].args[1]:
            test(case)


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
