"""The conformance kit: holds a part against its own maths and against what it declares.

@pytest.mark.parametrize("case", omdkit.checks.cases("my_part"), ids=str)
def test_conforms(case):
    case.run()
"""

from omdkit.checks.kit import Case, CheckFailure
from omdkit.checks.selection import cases

__all__ = ["Case", "CheckFailure", "cases"]
