"""The HTML report, in a real browser."""

import pytest

from bot.ci.folders import triage_folders
from bot.render.html import render_html
from pipelines.results.coverage import Comparison, FileChange, Totals
from tests.bot.render.test_triage_report import HOSTILE, report_with
from tests.support.browser import CHROMIUM, browser
from tests.support.results import PASS, SKIP, fail, write_job

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
DTYPES = ["bool", "bfloat16", "float16", "float32", "float64", "int8", "int32", "int64", "uint8"]


@pytest.fixture(scope="module")
def page():
    with browser() as page:
        yield page


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    old = {f"test_op[add-{dtype}-opset18-cpu-s0]": PASS for dtype in DTYPES}
    old["test_op[abs-int8-opset18-cpu-s0]"] = fail("No kernel for this type")
    old["test_op[nn.functional.relu-float32-opset18-cuda-s0]"] = SKIP
    new = {f"case_{n}": fail("Fail: IR version 12", "::group ##[x]") for n in range(15)}
    new["test_op[add-float32-opset18-cpu-s0]"] = fail("Mismatch", "got [1.5], wanted [2.5]")
    write_job(folder / "base/unit", old, exit_status=1)
    write_job(folder / "head/unit", old | new, exit_status=1)
    write_job(folder / "head/docs", problem="sphinx is missing")
    report = triage_folders(folder / "head", folder / "base")
    fell = FileChange("a.py", Totals(hits=1, misses=4), Totals(hits=5), Totals(), [], [], False)
    fell.lost.extend([2, 3, 4, 9])
    report.coverage = Comparison(head=fell.head, base=fell.base, files=[fell])
    (folder / "report.html").write_text(render_html(report), "utf-8")
    (folder / "log.html").write_text("a log")
    return folder / "report.html"


def test_new_failures_come_first_as_a_short_list_on_a_phone(page, path):
    page.open(path, width=390)
    assert page.texts("h2")[:2] == ["New failures 16, 2 causes", "Incomplete results 1"]
    assert page.texts("#blocking code.title") == ["Fail: IR version 12", "Mismatch"]
    assert (
        page.run("document.querySelector('#blocking section').getBoundingClientRect().bottom") < 800
    )
    assert page.run("document.documentElement.scrollWidth") <= 390
    assert page.texts(".figures td.lines") == ["no longer: 2-4, 9"]


def test_search_marks_counts_and_survives_back(page, path):
    page.open(path)
    page.search("SPHINX")
    assert (page.texts("h2"), page.texts("mark")) == (["Incomplete results 1 of 1"], ["sphinx"])
    page.search("case_12 version")
    assert page.texts("h2")[0] == "New failures 1 of 16, 1 cause"
    assert "::group ##[x]" in page.texts(".item pre")[-1]
    page.open(path.with_name("log.html"))
    page.back()
    assert page.run("search.value") == "case_12 version"
    assert page.texts("#blocking .name") == ["tests.test_a::case_12"]


def test_a_command_is_copied(page, path):
    page.open(path)
    page.click(".card summary")
    page.click(".copy")
    assert page.run("getSelection().toString()").startswith("bot test --job unit --only")
    page.run("new Promise((done) => setTimeout(done, 200))")
    assert page.texts(".copy") == ["Copied"]


def test_the_search_bar_never_hides_the_focus(page, path):
    page.open(path, height=300)
    page.click(".card summary")
    page.run("document.querySelector('td button').focus()")
    for _ in range(12):
        page.press("Tab", shift=True)
        top = page.run("document.activeElement.getBoundingClientRect().top")
        assert top >= page.run("search.getBoundingClientRect().bottom")


@pytest.mark.parametrize("width", [390, 1100])
def test_the_grid_tells_new_from_old_and_opens_a_cell_in_place(page, path, width):
    page.open(path, width=width)
    assert page.texts(".operators tbody th") == ["add", "abs", "nn.functional.relu"]
    assert (page.texts("td.failed"), page.texts("td.old")) == (["1 new"], ["1 old"])
    page.click("td.failed button")
    assert "got [1.5], wanted [2.5]" in page.texts(".opened pre")[-1]
    assert (
        page.run("document.querySelector('.opened .body').getBoundingClientRect().right") <= width
    )


def test_other_people_s_text_stays_text(page, tmp_path):
    (tmp_path / "report.html").write_text(render_html(report_with(HOSTILE)), "utf-8")
    page.open(tmp_path / "report.html")
    assert "<script>alert(1)</script><img src=x>" in page.texts("#blocking pre")[0]
    assert page.run("document.querySelectorAll('img, a').length") == 0
