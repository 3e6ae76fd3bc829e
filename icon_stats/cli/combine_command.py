"""``icon-stats combine``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import icon_stats
from icon_stats._util.errors import InputError
from icon_stats.cli.common import Output, option_groups


@option_groups
def command(
    results: Annotated[
        list[str],
        Argument(metavar="[MODEL=]FILE...", help="Files that 'icon-stats fit --save' wrote."),
    ],
    output: Output,
    save: Annotated[
        Path | None, Option(metavar="FILE", help="Also save the result, for icon_stats.load.")
    ] = None,
) -> None:
    """Average the fits of folds or seeds, and compare models.

    \b
    Five folds in one table:
      icon-stats combine fold*.icon
    \b
    Each model against the first. A name holds for the files after it too:
      icon-stats combine old=old-1.icon old-2.icon new=new-1.icon new-2.icon
    """
    models: dict[str, list[Any]] = {}
    model = ""
    for word in results:
        name, sign, path = word.partition("=")
        model, path = (name, path) if sign and not Path(word).exists() else (model, word)
        models.setdefault(model, []).append(icon_stats.load(path))
    if "" in models and len(models) > 1:
        raise InputError(f"Name the first model too, as in NAME={results[0]}.")
    result = icon_stats.combine(models.get("", models))
    if save is not None:
        result.save(save)
    output.write(result)
