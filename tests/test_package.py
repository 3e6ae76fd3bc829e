import subprocess
import sys

import pytest

import icon_stats
from icon_stats._errors import require


def test_importing_loads_no_heavy_library():
    code = "import sys, icon_stats; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert "icon_stats" in loaded.stdout.split()
    assert not {"numpy", "pandas", "statsmodels", "torch"} & set(loaded.stdout.split())


def test_every_public_name_exists_and_is_documented():
    names = set(icon_stats.__all__) - {"__version__"}
    assert names == {*icon_stats._HOMES, "IconError", "IconWarning"}
    for name in names:
        assert getattr(icon_stats, name).__name__ == name
        assert getattr(icon_stats, name).__doc__


def test_an_absent_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(icon_stats.IconError, match=r'pip install "\.\[torch\]"'):
        require("torch", "torch")
