import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import ppltrees as pt
from ppltrees.report.explorer import explorer_data
from tests.scm.test_mixed_networks import FARM
from tests.scm.test_posterior_questions import EITHER_WAY

HOSTILE = '</script><img src=x onerror="document.title=1"><!--'
TREE = pt.CausalTree([pt.noisy_and("stale", ["cache", "ttl"], 0.9), pt.noisy_or("outage", ["stale", "bug"], 0.8)])


@pytest.fixture
def browse(tmp_path):
    """The page's text after Chromium has run it, and after `driver` has worked its controls."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if browser is None:
        pytest.skip("Chromium is not installed (on Debian: apt-get install chromium)")

    def run(thing, driver=""):
        pt.save(thing, page := tmp_path / "report.html")
        if driver:
            text = re.sub(r"<meta http-equiv[^>]*>", "", page.read_text())
            choose = "function choose(at, how) { const c = document.querySelectorAll('select, input')[at]; Object.assign(c, how); c.dispatchEvent(new Event('change', {bubbles: true})); }"  # noqa: E501
            page.write_text(text.replace("</body>", f"<script>{choose} {driver}</script></body>"))
        flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
        command = [browser, *flags.split(), "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
        command += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
        return subprocess.run([*command, page.as_uri()], capture_output=True, text=True, check=True, timeout=120).stdout

    return run


def words(dom, section):
    inside = re.search(f'<section id="{section}">(.*?)</section>', dom, re.DOTALL)[1]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", inside)).split())


def test_choosing_an_intervention_shows_its_answers(browse):
    net = pt.Network([pt.binary("a", table=0.3), pt.binary("b", ["a"], [0.1, 0.9]), pt.binary("c", ["b"], [0.2, 0.6])])
    shown = words(browse(net, "choose(0, {value: 'b'}); choose(1, {value: '0'})"), "try")
    assert "c 1 0.336 0.200 1 other variable does not change. The answers are exact." in shown


def test_switching_a_trees_inputs(browse):
    on = "for (const at of [0, 1, 2]) choose(at, {checked: true})"
    assert "P(outage) 0.960" in words(browse(TREE, on), "try")


def test_a_level_that_was_never_tried_is_not_known(browse):
    levels = np.arange(60) % 2
    rows = pd.DataFrame({"O": levels, "seconds": 10 + 3 * levels + np.random.default_rng(0).normal(size=60)})
    post = pt.fit_tree(rows, "seconds", {"O": [0, 1, 2]})
    assert "seconds not known" in words(browse(post, "choose(0, {value: '2'})"), "try")


def test_names_stay_text_and_the_page_asks_for_nothing(browse):
    cause = pt.categorical(HOSTILE, [HOSTILE, "x"], [], [0.5, 0.5])
    dom = browse(pt.Network([cause, pt.binary("y", [HOSTILE], [0.1, 0.7])]).doubted([HOSTILE]))
    assert "<title>Causal network</title>" in dom and "y 1 0.400 0.700" in words(dom, "try")
    assert HOSTILE in words(dom, "try") and HOSTILE in words(dom, "evidence")
    markup = re.sub(r"<script.*?</script>", "", dom, flags=re.DOTALL)
    assert [source[:18] for source in re.findall(r'<[^>]*\b(?:src|href)="?([^ >]*)', markup)] == ["data:image/svg+xml"]


def test_the_sections_come_in_order_and_hold_no_row(tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).integers(2, size=(300, 2)), columns=["a", "b"])
    post = pt.fit_tree(rows.assign(failed=rows["a"], ticket=[f"secret{row}" for row in rows.index]), inputs=["a", "b"])
    found = pt.learn_tree(lambda flags: flags["b" if flags["a"] else "c"], ["a", "b", "c"], max_degree=2, max_queries=6)
    page = pt.html_report(found).html
    assert page.index(html.escape(found.problems[0])) < page.index('id="picture"') < page.index('id="evidence"')
    assert "secret" not in pt.html_report(post).html
    data = explorer_data(post)
    assert data["answers"][-1] == pytest.approx(
        [*post.predict({"a": 1, "b": 1}), *post.interval({"a": 1, "b": 1}).iloc[0]], abs=1e-5
    )
    assert "<figure>" in pt.html_report(pt.compare(TREE, TREE)).html
    assert pt.html_report(TREE).html == html.unescape(
        re.search('srcdoc="(.*)"', pt.html_report(TREE)._repr_html_(), re.DOTALL)[1]
    )


def test_sampled_answers_agree_with_the_queries():
    data = explorer_data(FARM)
    water = next(target for target in data["targets"] if target["name"] == "water")
    for at, answers in water["outcomes"]:
        asked = FARM.query(data["outcomes"][at]["name"], do={"water": water["values"][0]})
        assert answers[0][0][0] == pytest.approx(asked.iloc[0], abs=0.002)
    assert (len(water["outcomes"]), water["unchanged"]) == (2, 1)


def test_a_posteriors_intervals_agree_with_its_own():
    from ppltrees.report.explorer import _interventions

    data = _interventions(EITHER_WAY, pt.Network(EITHER_WAY.draws[0]))
    ((_, answers),) = next(target for target in data["targets"] if target["name"] == "x")["outcomes"]
    expected = [EITHER_WAY.query("y", {"x": 1})[1], *EITHER_WAY.interval("y", {"x": 1}).loc[1]]
    assert answers[1][1] == pytest.approx(expected, abs=0.03)


def test_a_long_table_is_whole_and_the_command_writes_the_page(cli, tmp_path):
    pt.save(pt.Network(pt.binary(f"x{number}") for number in range(130)), tmp_path / "wide.json")
    assert cli("show", tmp_path / "wide.json", "-o", tmp_path / "wide.html").status == 0
    page = (tmp_path / "wide.html").read_text()
    assert "<td>x129</td>" in page and "Rows 121 to 130 of 130" in page
    assert len(json.loads(re.search('id="answers">(.*?)</script>', page)[1])["targets"]) == 100
    assert "for people" in cli("show", tmp_path / "wide.html").err
