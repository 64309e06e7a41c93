from bot.render.coverage import coverage_section
from pipelines.results.coverage import Comparison, FileChange, Totals

BASE = Totals(files=90, branches=40, hits=11110, misses=3215, partials=10)
HEAD = Totals(files=91, branches=40, hits=11198, misses=3213, partials=12)
PATCH = Totals(files=1, hits=4, misses=4, partials=1)


def changed(path, missed=(3, 4, 5, 9)):
    return FileChange(path, Totals(hits=1, misses=1), Totals(hits=1), PATCH, [*missed], [12], True)


def test_the_section_has_the_difference_table_and_the_uncovered_lines():
    comparison = Comparison(head=HEAD, base=BASE, patch=PATCH, files=[changed("a.py")])
    assert (
        coverage_section(comparison)
        == """\
**Coverage:** Project 77.63% (+0.13%). Patch 44.44%: 5 added lines lack coverage.

<details><summary>Coverage in detail</summary>

```diff
                  Base       Head        +/-
+ Coverage      77.50%     77.63%     +0.13%
  Files             90         91         +1
  Lines         14,335     14,423        +88
  Branches          40         40
+ Hits          11,110     11,198        +88
+ Misses         3,215      3,213         -2
- Partials          10         12         +2
```

| File | Coverage | +/- | Patch | Uncovered lines |
|---|--:|--:|--:|---|
| `a.py` | 50.00% | -50.00% | 44.44% | 3-5, 9; partly: 12 |

</details>"""
    )


def test_nothing_is_said_without_coverage_and_no_figure_while_waiting():
    assert coverage_section(None) == ""
    section = coverage_section(Comparison(["<b>@team has not finished"]))
    assert "No figure" in section
    assert not any(text in section for text in ("%", "<b>", "@team"))


def test_a_patch_with_nothing_to_cover_and_no_base():
    section = coverage_section(Comparison(head=HEAD, patch=Totals()))
    assert "Project 77.63% (no base to compare with). Patch ø" in section


def test_long_lists_are_cut_aloud_and_paths_stay_text():
    files = [changed(f"a|{n} #).py", range(1, 99, 2)) for n in range(23)]
    section = coverage_section(Comparison(head=HEAD, files=files), blob_url="https://h.test/blob/c")
    assert "| `a\\|0 #).py` |" in section
    assert "[1](https://h.test/blob/c/a%7C0%20%23%29.py#L1)" in section
    assert "and 43 more" in section and "and 3 more files" in section
