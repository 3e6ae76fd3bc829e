import os
from pathlib import Path

import pytest

os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real public data, which is not part of the project."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("ICON_STATS_DATA", default))
    if not folder.is_dir():
        reason = f"no real data at {folder}: set ICON_STATS_DATA"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return folder
