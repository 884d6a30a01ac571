"""The examples in the documentation run, and its generated parts are current.

To rewrite those: python tests/test_docs.py
"""

import doctest
import inspect
import json
import re
import shlex
import shutil
from pathlib import Path
from types import FunctionType

import omdkit_bandit
import omdkit_forecast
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
CLASSES = [
    *((omdkit, name) for name in ("Model", "Ticket", "MirrorDescent")),
    (omdkit_forecast, "Forecaster"),
    *((omdkit_bandit, name) for name in ("Bandit", "Choice")),
]
PLAIN = dict, tuple
INTERNAL = r"_|set_interval|settled|coming"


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
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)]+)", texts[page])]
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
    for test in (value for name, value in namespace.items() if name.startswith("test_")):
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
def test_the_docstrings_examples_run(name, tmp_path, monkeypatch):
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
            for entry in (
                entry for entry in catalogue() if (entry.kind, entry.package) == (kind, "omdkit")
            ):
                cells = (
                    f"`{entry.name}`",
                    entry.signature,
                    entry.summary.replace("|", r"\|").replace("*", r"\*"),
                )
                lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def api_entry(name, thing):
    """Its signature without the types, and its docstring's first paragraph."""
    if inspect.isfunction(thing) or (inspect.isclass(thing) and not issubclass(thing, PLAIN)):
        parameters = inspect.signature(thing).parameters.values()
        bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
        name += str(inspect.Signature(bare))
    summary = " ".join((inspect.getdoc(thing) or "").split("\n\n")[0].split())
    return f"- `{name}`: {summary}" if summary else f"- `{name}`"


def api_page():
    lines = [
        "# API",
        "",
        "Generated from the docstrings. `help` shows them in full, with examples.",
    ]
    names = [name for name in omdkit.__all__ if inspect.isfunction(getattr(omdkit, name))]
    functions = [api_entry(f"omdkit.{name}", getattr(omdkit, name)) for name in names]
    lines += ["", "## Functions", "", *functions]
    for module, name in CLASSES:
        cls = getattr(module, name)
        members = {
            key: member for base in cls.__mro__[-2::-1] for key, member in vars(base).items()
        }
        shown = (
            api_entry(key, member)
            for key, member in members.items()
            if isinstance(member, FunctionType | property) and not re.match(INTERNAL, key)
        )
        head = api_entry(f"{module.__name__}.{name}", cls)
        head = re.sub(r"\(composition.*?\)", "", head).removeprefix("- ")
        lines += ["", f"## {name}", "", head, "", *shown]
    others = (omdkit_forecast, "load"), (omdkit_bandit, "load"), (omdkit_bandit, "evaluate")
    lines += ["", "## The packages' functions", ""]
    lines += [api_entry(f"{home.__name__}.{name}", getattr(home, name)) for home, name in others]
    elsewhere = "[adapters](python.md#adapters), [errors](reference.md#errors) and [omdkit.plugin]"
    return "\n".join([*lines, "", f"Other pages have the {elsewhere}(protocols.md).", ""])


GENERATED = {"parts.md": parts_page, "api.md": api_page}


@pytest.mark.parametrize("name", GENERATED)
def test_the_generated_pages_are_current(name):
    assert (ROOT / "docs" / name).read_text(encoding="utf-8") == GENERATED[name]()


def test_the_protocols_page_has_each_name_of_the_plugin_api():
    text = (ROOT / "docs/protocols.md").read_text(encoding="utf-8")
    assert [name for name in omdkit.plugin.__all__ if not re.search(rf"`@?{name}\b", text)] == []


if __name__ == "__main__":
    for name, page in GENERATED.items():
        (ROOT / "docs" / name).write_text(page(), encoding="utf-8")
