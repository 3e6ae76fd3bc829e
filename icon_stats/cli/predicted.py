"""The options that say what a model predicted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

from icon_stats._util.errors import InputError
from icon_stats.cli.words import split_names


@dataclass(frozen=True)
class Predicted:
    """The prediction's columns, and how to read them."""

    prediction: Annotated[
        list[str],
        Option(
            metavar="[CLASS=]COLUMNS",
            help="One column for each fold, by name or pattern ('pred_*'). For several classes, "
            "each one's probability: mel=p_mel,nv=p_nv,bcc=p_bcc.",
        ),
    ]
    event: Annotated[
        str | None,
        Option(metavar="COLUMN", help="1 where the outcome is an event's time, 0 if censored."),
    ] = None
    positive: Annotated[
        str | None,
        Option(metavar="CLASS", help="The class that high scores mean, or the event's value."),
    ] = None
    threshold: Annotated[
        float | None, Option(help="Where scores are cut: 0.5 by default, 0 for logits.")
    ] = None

    def arguments(self, names: Sequence[str]) -> dict[str, Any]:
        """The keyword arguments of `ood_test`, for a table with these column `names`."""
        from icon_stats.cli.selection import pick

        words = [
            part
            for word in self.prediction
            for part in ([word] if word in names or "=" not in word else split_names([word]))
        ]
        classes: dict[str, list[str]] = {}
        for word in words:
            if "=" in word and word not in names:
                label, _, columns = word.rpartition("=")
                classes.setdefault(label, []).extend(pick([columns], names))
            elif any("=" in other and other not in names for other in words):
                raise InputError(f"--prediction {word} lacks its class. Write CLASS={word}.")
        return vars(self) | {"prediction": classes or pick(words, names)}
