"""The ``icon-stats`` command. Internal."""

import inspect
import io
import shlex
import sys
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import typer

from icon_stats._util.errors import Dialect, IconError, speaking
from icon_stats._version import __version__
from icon_stats.cli import analyses, writers  # noqa: F401  (they fill COMMANDS)
from icon_stats.cli.flags import COMMANDS, SWITCHED, Flag

_RENAMED = {"inspect_table": "inspect", "capture": "extract", "find_leaks": "leaks"}


class Shell(Dialect):
    """The command line's spelling.

    >>> Shell().option("na_values", {"age": [0, 99]}), Shell().option("scale", False)
    ('--na-values age=0,99', '--no-scale')
    """

    def option(self, name: str, value: object) -> str:
        flag = name.replace("_", "-")
        if isinstance(value, bool) and name in SWITCHED:
            value = "all" if value else "none"
        if value is ... or isinstance(value, bool):
            return f"--{flag}" if value else f"--no-{flag}"
        if value is None:
            return f"no --{flag}"
        parts = value.items() if isinstance(value, Mapping) else [("", value)]
        words = [f"{key}=" * bool(key) + _listed(part) for key, part in parts]
        return " ".join(f"--{flag} {shlex.quote(word)}" for word in words)

    def function(self, name: str) -> str:
        if name == "to_frame()":
            return "--format csv"
        command = _RENAMED.get(name, name)
        return f"'icon-stats {command}'" if command in COMMANDS else f"Python's {name}"

    def position(self, index: int) -> str:
        return f"{index + 1} (counting from 1)"

    def phrase(self, python: str, r: str | None, shell: str | None) -> str:
        return python if shell is None else shell


def _listed(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def application(wanted: Collection[str]) -> typer.Typer:
    """The commands. Only the `wanted` get their flags, since that imports their functions."""
    app = typer.Typer(
        help="Audit a neural network for shortcuts. --version shows the version.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name, (function, parts) in COMMANDS.items():
        flags: dict[str, Flag] = {}
        for part in parts if name in wanted else ():
            for flag in [part] if isinstance(part, Flag) else part.flags(flags):
                flags.setdefault(flag.name, flag)
        app.command(name, help=inspect.getdoc(function))(_taking(flags, function))
    return app


def _taking(flags: dict[str, Flag], function: Callable[[Any], None]) -> Callable[..., None]:
    def run(**values: Any) -> None:
        from icon_stats.cli.given import Given

        given = Given(flags, {k: value for k, value in values.items() if value not in (None, [])})
        given.check_targets()
        function(given)

    run.__signature__ = inspect.Signature([f.parameter() for f in flags.values()])  # type: ignore[attr-defined]
    run.__annotations__ = {name: flag.type for name, flag in flags.items()}
    return run


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and exit with a status that docs/cli.md lists."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words[:1] == ["--version"]:
        typer.echo(f"icon-stats {__version__}")
        sys.exit(0)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A console that cannot show a name must not lose the whole result.
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings(), speaking(Shell()):
        warnings.showwarning = lambda message, *_, **__: typer.echo(f"Warning: {message}", err=True)
        try:
            # On Windows a pattern of columns would otherwise be expanded as one of files.
            application(words[:1])(args=words, prog_name="icon-stats", windows_expand_args=False)
        except (IconError, OSError, MemoryError) as error:
            typer.echo(f"Error: {str(error) or 'there is not enough memory.'}", err=True)
            sys.exit(1)
