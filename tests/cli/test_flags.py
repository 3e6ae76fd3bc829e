"""The flags follow from the public functions, and so do their help and the messages."""

import inspect
import re
from typing import Literal

import pytest
import typer

import icon_stats
from icon_stats._util.errors import arg, call, position, speaking
from icon_stats.cli import Shell, application, main
from icon_stats.cli.flags import COMMANDS, Of
from icon_stats.data.options import DaskClient, Names

# What a command passes itself, and what only Python can give.
NO_FLAG = {"client", "forward", "self", "path", "repair", "checks", "comparison", "associations"}
NO_FLAG |= {"layer", "images", "categories", "development", "transfer", "intervention", "leaks"}


@pytest.fixture(scope="module")
def commands():
    with speaking(Shell()):
        return typer.main.get_command(application(COMMANDS)).commands


def test_every_python_option_has_a_flag(commands):
    for name, (_, parts) in COMMANDS.items():
        flags = {parameter.name for parameter in commands[name].params}
        for part in (part for part in parts if isinstance(part, Of) and not part.only):
            function = icon_stats
            for step in part.function.split("."):
                function = getattr(function, step)
            assert set(inspect.signature(function).parameters) - flags <= NO_FLAG, name


def test_every_flag_has_help_of_its_own(commands):
    for name, command in commands.items():
        for flag in command.params:
            text = flag.help.partition("[default")[0].strip()
            assert text and not re.search(r"`|^As (in|for) \w+\.", text), (name, flag.name, text)


def test_a_new_option_appears_by_itself(monkeypatch, capsys, tmp_path):
    seen = {}

    def inspect_table(
        table,
        *,
        spared: Names = (),
        margin: float = 0.01,
        way: Literal["near", "far"] = "near",
        strict: bool | None = None,
        curved: bool | Names = False,
        client: DaskClient | None = None,
    ):
        """Stands in for a function that has gained options.

        Parameters
        ----------
        spared, way : str
            Unlike ``way="far"``, it spares `margin`.
        margin : float
            The smallest size.
        curved
            As in `fit`.
        """
        seen.update(locals())
        raise icon_stats.IconError("Enough.")

    monkeypatch.setattr(icon_stats, "inspect_table", inspect_table, raising=False)
    (tmp_path / "t.csv").write_text("a,b\n1,2\n")
    words = ["--spared", "a,b", "--way", "far", "--no-strict", "--curved", "all"]
    with pytest.raises(SystemExit, match="1"):
        main(["inspect", str(tmp_path / "t.csv"), *words])
    found = [seen[name] for name in ("spared", "margin", "way", "strict", "curved")]
    assert found == [["a", "b"], 0.01, "far", False, True]
    with pytest.raises(SystemExit, match="0"):
        main(["inspect", "--help"])
    shown = " ".join(capsys.readouterr().out.split())
    assert "Unlike --way far, it spares --margin." in shown
    assert "The smallest size. [default: 0.01]" in shown
    assert "splines" in shown and "--client" not in shown


def test_messages_are_spelt_for_the_shell():
    with speaking(Shell()):
        assert arg("categorical", ["scan site", "arm"]) == "--categorical 'scan site,arm'"
        assert (arg("as_is", True), arg("n_boot")) == ("--as-is all", "--n-boot")
        assert (call("fit"), call("balance")) == ("'icon-stats fit'", "Python's balance")
        assert position(0).startswith("1 ")
    assert arg("n_boot") == "n_boot="
