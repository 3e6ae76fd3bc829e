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


def test_each_public_function_has_the_file_of_its_name():
    functions = {name for name in icon_stats.__all__ if name.islower() and name[0] != "_"}
    assert functions == {path.stem for path in PACKAGE.glob("api/[a-z]*.py")}


def test_no_two_files_or_classes_share_a_name():
    files = [path for path in PACKAGE.rglob("*.py") if path.stem != "__init__"]
    classes = [
        name
        for path in files
        for name in re.findall(r"^class (\w+)", path.read_text("utf-8"), re.M)
    ]
    for names in ([path.stem for path in files], classes):
        assert [name for name, count in Counter(names).items() if count > 1] == []
