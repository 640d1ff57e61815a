"""The mutations of `make test-stress` still apply to the source."""

from pathlib import Path

import pytest

from support.mutations import MUTATIONS

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("mutation", MUTATIONS.values(), ids=MUTATIONS)
def test_the_target_text_occurs_once_and_the_tests_exist(mutation):
    assert (ROOT / mutation.path).read_text(encoding="utf-8").count(mutation.original) == 1
    assert all((ROOT / path).is_file() for path in mutation.tests)
