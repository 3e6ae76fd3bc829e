"""R's signatures and help are what tools/generate.py makes of today's Python."""

import runpy
import shutil
from pathlib import Path

import icon_stats

PACKAGE = Path(__file__).parents[2] / "r-wrapper"
GENERATOR = runpy.run_path(str(PACKAGE / "tools" / "generate.py"))


def test_the_committed_files_are_up_to_date(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "copy", ignore=shutil.ignore_patterns("man"))
    GENERATOR["main"](copy)

    def written(root):
        paths = [root / "NAMESPACE", root / "R" / "generated.R", *(root / "man").iterdir()]
        return {path.name: path.read_text("utf-8") for path in paths}

    assert written(PACKAGE) == written(copy), "Run python r-wrapper/tools/generate.py."


def test_r_has_every_function_that_needs_no_pytorch():
    only_python = {"capture", "inspect_table", "intervene", "list_layers", "total_variation"}
    public = {name for name in icon_stats.__all__ if name[0].islower()}
    wrapped = {name.removeprefix("icon_") for name in GENERATOR["FUNCTIONS"]}
    assert public - wrapped <= only_python | {"voxel_map"}


def test_help_follows_references_and_has_r_s_syntax():
    described, in_r = GENERATOR["described"], GENERATOR["in_r"]
    assert described(icon_stats.compare, "outcome") == described(icon_stats.fit, "outcome") != ""
    text = "With ``groups={'a': ['b', 'c']}`` or None, see `ood_test` and `IconResults.conf_int`."
    expected = (
        'With `groups = list(a = c("b", "c"))` or `NULL`, see [icon_ood_test()] and `confint`.'
    )
    assert in_r(text) == expected
