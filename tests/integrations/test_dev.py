"""The examples of the dev install's libraries, trained in full."""

import pytest

from support.manual import measure_percent_of_optimum


@pytest.mark.parametrize(
    ("example", "min_percent"),
    [
        ("sb3_native", 90),
        ("sb3_supersuit", 70),
        ("gymnasium_controller", 70),
        ("gymnasium_single_device", 95),
        ("independent_dqn", 70),
        ("own_algorithm", 70),
    ],
)
def test_example_learns(example, min_percent, tmp_path):
    assert measure_percent_of_optimum(tmp_path, example) >= min_percent
