"""The Python blocks of each page run in order, in an empty directory and without a warning."""

import pytest

from support.manual import OPTIONAL_LIBRARIES, ROOT, extract_code, run_page, run_strict_script

PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if extract_code(page) and page.stem not in OPTIONAL_LIBRARIES
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_page_runs(page, tmp_path):
    run_page(tmp_path, page, run_strict_script)


def test_failing_block_reports_its_line_number(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 0\n```\n```sh\nls\n```\n- item\n  ```python\n  1 / x\n  ```\n")
    with pytest.raises(AssertionError, match=r"(?s)line 9.*ZeroDivisionError"):
        run_page(tmp_path, page, run_strict_script)


def test_warning_fails_and_scripts_share_no_state(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import sys; print(hasattr(sys, 'marker')); sys.marker = 1")
    assert [run_strict_script(tmp_path, script) for _ in range(2)] == ["False\n"] * 2
    script.write_text("import warnings; warnings.warn('deprecated', DeprecationWarning)")
    with pytest.raises(AssertionError, match="DeprecationWarning"):
        run_strict_script(tmp_path, script)
