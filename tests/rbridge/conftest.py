"""These tests need R. r-wrapper/tools/check.sh sets it up, and they fail without it."""

import pytest
from rpy2 import robjects

from icon_stats import rbridge


@pytest.fixture(scope="session")
def r():
    """The embedded R, with the package's functions attached."""
    rbridge.expose()
    return robjects.r
