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

from omdkit.catalogue import catalogue
from omdkit.registry import PLURALS

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("plugins/*/README.md")),
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    for target in re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target
    shutil.copytree(ROOT / "docs/examples", tmp_path / "docs/examples")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(block, namespace)
    for line in "".join(blocks(page, "sh")).splitlines():
        if found := re.search(r"(?:^|/)omdkit (.*)", line):
            subprocess.run([sys.executable, "-m", "omdkit", *shlex.split(found[1])], check=True)


def test_the_tutorial_shows_the_real_package():
    text = (ROOT / "docs/plugins.md").read_text(encoding="utf-8")
    shown = re.findall(r"<!-- (\S+) -->\n```\w+\n(.*?)```", text, re.S)
    assert len(shown) == 2
    for path, source in shown:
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
