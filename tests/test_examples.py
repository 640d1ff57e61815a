"""Every example whose library is in the dev install runs, without a warning."""

import pytest

from support.manual import OPTIONAL_LIBRARIES, ROOT, run_strict_script

EXAMPLES = [
    path
    for path in sorted((ROOT / "examples").glob("*.py"))
    if not path.stem.startswith(OPTIONAL_LIBRARIES)
]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example_runs(example, tmp_path):
    assert run_strict_script(tmp_path, example, "--quick").strip()
