"""The project as a whole: its layers, its public names, and the code in its manual and examples."""

import ast
import functools
import re
import runpy
import sys
from pathlib import Path

import pytest

import ppltrees as pt

ROOT = Path(__file__).parents[1]
# For each package, its parts from the bottom up. Parts in one set do not import one another.
LAYERS = {
    "ppltrees": [
        {"base"},
        {"scm"},
        {"tables"},
        {"simulation"},
        {"studies"},
        {"crn"},
        {"trees", "graphs"},
        {"comparison"},
        {"plots"},
        {"report"},
        {"formats"},
        {"cli"},
    ],
    "ppltrees.graphs": [
        {"parent_sets", "prior"},
        {"draws", "constraints"},
        {"scores", "equivalence"},
        {"ancestry"},
        {"invariance", "turns", "search", "fitting", "hidden"},
        {"bayes", "result"},
        {"amortized"},
        {"discover"},
        {"belief", "explore"},
    ],
    "ppltrees.graphs.amortized": [{"acyclic", "responses"}, {"links"}, {"findings"}],
    "ppltrees.crn": [{"settings", "devices"}, {"paper", "relational"}, {"weights"}, {"scoring", "training"}],
    "ppltrees.crn.paper": [{"networks", "limit"}, {"belief"}],
    "ppltrees.crn.relational": [
        {"packing", "layers"},
        {"evidence", "inputs"},
        {"counting", "additive", "crowding"},
        {"scales"},
        {"readings"},
        {"network"},
    ],
    "ppltrees.crn.relational.additive": [{"expansion", "least_squares"}, {"families"}, {"statistics"}, {"regressions"}],
    "ppltrees.crn.training": [{"recipe", "processes"}, {"checkpoints", "episode_task", "table_task"}, {"loop"}],
    "ppltrees.simulation": [
        {"demo_models", "equivalence", "generators", "perturbations", "signed_sums", "varied_graphs"},
        {"designs", "random_models", "varied_networks", "varied_sums"},
        {"varied_systems"},
        {"experiments"},
        {"system_episodes"},
        {"episodes"},
    ],
    "ppltrees.graphs.scores": [
        {"terms"},
        {"base"},
        {"regimes", "screening", "tables"},
        {"misfit"},
        {"laplace", "regression"},
        {"logits", "censored"},
        {"weights"},
    ],
    "ppltrees.graphs.result": [
        {"census", "checks", "conditions", "consensus"},
        {"findings", "models", "network", "summary"},
        {"inference_data", "planning"},
        {"posterior"},
    ],
    "ppltrees.graphs.result.planning": [{"allocation", "options", "power"}, {"suggest"}],
    "ppltrees.graphs.search": [
        {"catalogue", "convergence", "exact"},
        {"blocks", "candidates"},
        {"chains"},
        {"annealing", "sampler"},
    ],
    "ppltrees.graphs.fitting": [{"imputation", "replicates", "means"}, {"closely"}, {"fitter"}, {"known"}],
    "ppltrees.graphs.hidden": [{"tests"}, {"families"}, {"factors", "mediators"}, {"patterns"}, {"reading"}],
    "ppltrees.studies": [
        {"space", "outcomes", "process", "printed", "drift"},
        {"rules", "sheets", "journal", "passing"},
        {"ledger", "command"},
        {"runs"},
        {"study"},
        {"runner"},
    ],
    "ppltrees.scm": [
        {"domain"},
        {"mechanisms"},
        {"variable"},
        {"builders", "structure", "networkx_bridge", "pgmpy_bridge"},
        {"interventions"},
        {"draws"},
        {"program"},
        {"posterior_program", "pyro_import"},
        {"queries"},
        {"network"},
        {"trees"},
    ],
    "ppltrees.graphs.fitting.known": [
        {"graph", "sums"},
        {"families", "latent_classes", "effects", "inputs", "refutation"},
        {"control_functions", "explicit", "own_priors", "summary"},
        {"identification", "arviz_export"},
        {"posterior"},
        {"learn"},
    ],
    "ppltrees.scm.pyro_import": [{"sites"}, {"probing"}, {"families"}, {"imported"}],
    "ppltrees.scm.queries": [
        {"elimination", "batches", "orientation"},
        {"evidence", "interventional"},
        {"exact", "noiseless"},
        {"sampling", "pgmpy_query"},
        {"answers"},
        {"distributions"},
        {"counterfactuals"},
        {"questions"},
        {"posterior", "overview"},
    ],
    "ppltrees.trees.exact": [
        {"box", "precision", "hypothesis", "result"},
        {"oracle"},
        {"checks", "relevance", "buildtree"},
        {"search"},
        {"insertion", "sharing", "nearest"},
        {"strategy"},
        {"verification"},
        {"learn"},
    ],
    "ppltrees.trees.exact.insertion": [
        {"partial"},
        {"candidates", "refit", "tracing", "coverage"},
        {"placement"},
        {"regrouping"},
        {"rivals", "widening"},
        {"challenges"},
        {"attempt"},
        {"learner"},
        {"levels"},
    ],
    "ppltrees.trees.exact.sharing": [{"expressions", "cover"}, {"polynomial", "rules"}, {"sums"}],
    "ppltrees.trees.exact.nearest": [{"fitting"}, {"moves"}, {"learner"}],
    "ppltrees.trees.isolate": [
        {"differences", "endpoints", "rates", "result"},
        {"evidence", "moves"},
        {"posterior"},
        {"design", "confirmation"},
        {"search"},
        {"summary"},
        {"study"},
    ],
    "ppltrees.trees.noisy": [
        {"model"},
        {"mcmc"},
        {"prior"},
        {"result"},
        {"fit", "design"},
        {"learner"},
        {"study"},
        {"explore"},
    ],
    "ppltrees.trees.noisy.model": [
        {"trials", "levels", "draws"},
        {"basis", "reading", "noise"},
        {"process"},
        {"remainder"},
        {"outcome"},
        {"fitting"},
        {"pooling"},
    ],
    "ppltrees.trees.noisy.mcmc": [
        {"kernels"},
        {"table_prior", "structure_prior", "likelihood", "conditions"},
        {"nodes"},
        {"passes"},
        {"chain"},
        {"contrasts", "leaf_moves", "table_moves", "evidence"},
        {"regraft"},
        {"sweeps", "parities"},
        {"walker"},
        {"sampler"},
    ],
    "ppltrees.trees.noisy.result": [
        {"verdicts", "contenders", "effects", "networks", "arviz_export", "pyro_model"},
        {"findings"},
        {"examine", "summary"},
        {"posterior"},
    ],
    "ppltrees.scm.trees": [
        {"kernels"},
        {"propagation", "leaves", "settings"},
        {"wiring", "draft", "probes"},
        {"normal_form"},
        {"logic"},
        {"outline", "explanations"},
        {"tree"},
        {"shape", "numeric"},
    ],
}
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@functools.cache
def imports():
    return list(each_import())


def each_import():
    """(importer, imported) for every import of ours, even inside a function or only for types."""
    files = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in ROOT.glob("ppltrees/**/*.py")}
    for module, path in files.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                names = [f"{node.module}.{each.name}" for each in node.names]
                yield from ((module, name if name in files else node.module) for name in names if node.module)
            elif isinstance(node, ast.Import):
                yield from ((module, each.name) for each in node.names)


@pytest.mark.parametrize("package", LAYERS)
def test_imports_run_one_way(package):
    height = {part: level for level, parts in enumerate(LAYERS[package]) for part in parts}
    upward = []
    for pair in imports():
        # pt.crn is a list of public names, as pt is.
        if all(name.startswith(f"{package}.") for name in pair) and pair[0] != "ppltrees.crn.__init__":
            home, used = (name.removeprefix(f"{package}.").split(".")[0] for name in pair)
            if used != home and not home.startswith("__") and height[used] >= height[home]:
                upward.append(pair)
    assert upward == []


def test_every_public_name_loads():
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
