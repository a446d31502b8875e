import runpy
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("treatment_with_an_instrument", "with the instrument:  0.4"),
        ("outage_without_that_flag", "with probability 0.10"),
        ("compare_priors_in_arviz", "The pooled prior predicts better"),
    ],
)
def test_examples(name, expected, capsys):
    runpy.run_path(str(Path(__file__).parents[3] / "examples" / f"{name}.py"), run_name="__main__")
    assert expected in capsys.readouterr().out
