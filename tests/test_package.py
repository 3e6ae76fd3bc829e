import inspect
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import icon_stats
from icon_stats._util.errors import require

PACKAGE = Path(icon_stats.__file__).parent


def test_importing_loads_no_heavy_library():
    code = "import sys, icon_stats; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert "icon_stats" in loaded.stdout.split()
    assert not {"numpy", "pandas", "statsmodels", "torch"} & set(loaded.stdout.split())


def test_every_public_name_exists_and_is_documented():
    names = set(icon_stats.__all__) - {"__version__"}
    for name in names:
        assert getattr(icon_stats, name).__name__ == name
        assert getattr(icon_stats, name).__doc__


def test_an_absent_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(icon_stats.IconError, match=r'pip install "\.\[torch\]"'):
        require("torch", "torch")


def test_no_two_classes_share_a_name():
    texts = [path.read_text("utf-8") for path in PACKAGE.rglob("*.py")]
    names = [name for text in texts for name in re.findall(r"^class (\w+)", text, re.M)]
    assert [name for name, count in Counter(names).items() if count > 1] == []


def test_shared_options_are_in_the_signature_and_the_help():
    assert inspect.signature(icon_stats.fit).parameters["join"].default == "exact"
    assert "\ndate_format : str, optional\n" in icon_stats.subgroups.__doc__
    with pytest.raises(TypeError, match="unexpected keyword argument 'clusters'"):
        icon_stats.fit([1, 2, 3], {"a": [1, 2, 4]}, clusters="a")
