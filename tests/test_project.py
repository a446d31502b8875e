"""The project as a whole: its layers, its public names, and the code in its manual and examples."""

import ast
import re
import runpy
import sys
from pathlib import Path

import pytest

import ppltrees as pt

ROOT = Path(__file__).parents[1]
LAYERS = [
    {"base"},
    {"scm"},
    {"tables"},
    {"crn"},
    {"trees", "graphs"},
    {"comparison"},
    {"plots", "formats", "runner", "compare"},
    {"cli"},
]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_imports_run_one_way():
    height = {part: level for level, parts in enumerate(LAYERS) for part in parts}
    upward = []
    for path in (ROOT / "ppltrees").rglob("*.py"):
        home = path.relative_to(ROOT / "ppltrees").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())) if not home.startswith("__") else ():
            names = [each.name for each in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
            for name in [f"{node.module}.{each}" for each in names] if isinstance(node, ast.ImportFrom) else names:
                package, _, rest = name.partition(".")
                used = rest.split(".")[0]
                is_the_commands_import_of_the_api = (home, name) == ("cli", "ppltrees")
                if (
                    package == "ppltrees"
                    and used != home
                    and not is_the_commands_import_of_the_api
                    and height.get(used, len(LAYERS)) >= height[home]
                ):
                    upward.append(f"{path.relative_to(ROOT)} imports {name}")
    assert upward == []


def test_every_public_name_loads():
    import ppltrees.compare  # noqa: F401

    assert all(callable(getattr(pt, name)) for name in pt.__all__ if name != "crn")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_code_runs_and_its_links_lead_somewhere(page, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(), {"__name__": "manual"}
    for block in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(compile(block, str(page), "exec"), names)
    assert capfd.readouterr().err == ""
    links = re.findall(r"\]\((?!https?:)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize(("name", "expected"), [("learn_a_black_box", "2 of 3"), ("learn_a_pyro_model_back", "SHD 0")])
def test_examples(name, expected, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [name])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert expected in capsys.readouterr().out
