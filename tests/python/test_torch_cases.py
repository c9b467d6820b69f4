"""Programs of the sorts that tensor compilers have got wrong, with static and dynamic shapes."""

import pytest
import run_cases
from cases import CASES


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("name", CASES)
def test_case(name, dynamic):
    run_cases.check(CASES[name], "cpu", "gpucg", "", dynamic)
