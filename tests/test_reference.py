import runpy
from pathlib import Path

import ppltrees as pt

GENERATOR = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "make_reference.py"))


def test_every_public_name_has_a_docstring_of_its_own():
    assert [name for name in pt.__all__ if not getattr(pt, name).__doc__] == []


def test_the_reference_has_every_name_and_each_shared_method_once():
    page = GENERATOR["reference"]()
    assert [name for name in GENERATOR["public_names"]() if f"\n## {name}\n" not in page] == []
    assert "`linear(name, weights=None, intercept=0.0, noise=1.0, latent=False)`" in page
    assert page.count("**`counterfactual(") == 1 and "As in [Network](#network)" in page
