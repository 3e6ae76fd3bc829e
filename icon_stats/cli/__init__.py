"""The ``icon-stats`` command. Internal."""

import io
import re
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from icon_stats._util.errors import IconError
from icon_stats._version import __version__

_OPTION = re.compile(
    r"\b(id|cluster|outcome|categorical|groups|na_values|date_format|decimal|sheet|missing|join"
    r"|n_boot|n_perm|encoding|sep|label_rows|given|curved|select|scale|weights|event|metric"
    r"|positive|threshold|reweight|prediction|keep)=(?:\['([\w.]+)'\])?"
)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

_COMMANDS = (
    *("demo", "audit", "inspect", "extract", "fit", "combine", "compare"),
    *("validate", "subgroups", "explore", "erase", "report"),
)
for _name in _COMMANDS:
    app.command(_name)(import_module(f"{__name__}.{_name}_command").command)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"icon-stats {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Audit a neural network: split each layer's variance among concepts."""


def _with_flags(message: object) -> str:
    """Messages spell options as Python does, so add their spelling on the command line.

    >>> _with_flags("Pass categorical=['site'] or na_values=[-9].")
    "Pass categorical=['site'] or na_values=[-9]. (Here: --categorical site, --na-values.)"
    """
    flags: dict[str, str] = {}
    for name, value in _OPTION.findall(str(message)):
        flags.setdefault(name, f"--{name.replace('_', '-')} {value}".strip())
    return f"{message} (Here: {', '.join(flags.values())}.)" if flags else str(message)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    typer.echo(f"Warning: {_with_flags(message)}", err=True)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line and exit: with 0, with 1 on a refusal, or with 2 on wrong usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A console that cannot show a name must not lose the whole result.
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            # On Windows a pattern of columns would otherwise be expanded as one of files.
            app(args=arguments, prog_name="icon-stats", windows_expand_args=False)
        except (IconError, OSError, MemoryError) as error:
            typer.echo(f"Error: {_with_flags(error) or 'there is not enough memory.'}", err=True)
            sys.exit(1)
