"""The report's figures, each as an embedded image with a caption."""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from matplotlib.figure import Figure

from icon_stats.baselines.result import Comparison
from icon_stats.display.canvas import page_style
from icon_stats.display.wording import confidence
from icon_stats.inspection.figure import associations as association_map
from icon_stats.reliance.figures import ood
from icon_stats.reliance.results import OodResults
from icon_stats.shares.bars import shares, side_by_side
from icon_stats.shares.interval_figures import across_layers, has_intervals, intervals
from icon_stats.shares.result import IconResults

Categories = Mapping[str, str | Sequence[str]] | None

_PIXELS_PER_INCH = 112


@dataclass(frozen=True)
class Picture:
    source: str
    width: int
    title: str
    caption: str


def fit_pictures(
    result: IconResults, layer: str, categories: Categories, alpha: float
) -> list[Picture]:
    lines = f" The thin line is a {confidence(alpha)} interval." * has_intervals(result)
    pictures = [
        picture(
            partial(shares, result, categories=categories),
            "What each layer varies with.",
            "Each bar is one layer, and the first is at the bottom. A segment's length is a "
            "concept's share; grey is what no concept explains. Shares above 5% are labelled.",
        ),
        picture(
            partial(intervals, result, layer, alpha=alpha),
            "How firm the shares are.",
            f"The dot is the share of the layer that the title names.{lines} The pale bar runs "
            "from what a concept explains beyond "
            "all the others (unique) to what it explains alone (marginal). A long bar means that "
            "the concept overlaps with others, and its share depends on which is credited first.",
        ),
    ]
    if result.importance.shape[1] > 2:
        pictures.append(
            picture(
                partial(across_layers, result, alpha=alpha),
                "From layer to layer.",
                "A line that falls is a concept that takes up less of each later layer.",
            )
        )
    return pictures


def association_picture(associations: object) -> Picture:
    return picture(
        partial(association_map, associations),
        "Which concepts go together.",
        "At 0 two concepts are unassociated, and at 1 one tells the other. The darker a square, "
        "the harder it is to divide credit between the two.",
    )


def comparison_picture(comparison: Comparison, categories: Categories) -> Picture:
    return picture(
        partial(side_by_side, comparison, categories=categories),
        "The methods side by side.",
        "Only ICON has an unexplained share. The scores of any other method are scaled to fill "
        "the bar, however small they are, so compare the order of concepts and not the numbers.",
    )


def ood_picture(test: OodResults) -> Picture:
    return picture(
        partial(ood, test),
        "The out-of-distribution test.",
        "Left: the control keeps a concept's correlation with the outcome, and the balanced (OOD) "
        f"rows remove it. Right: how much worse the {test.metric} is in the balanced rows.",
    )


def picture(draw: Callable[[], Figure], title: str, caption: str) -> Picture:
    file = io.BytesIO()
    with page_style():
        figure = draw()
        for ax in figure.axes:
            # A browser prints each hatched shape with an image of its own, which bloats the PDF.
            if any(patch.get_hatch() for patch in ax.patches):
                for patch in ax.patches:
                    patch.set_rasterized(True)
        unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(file, format="svg", dpi=200, metadata=unsigned)
    source = "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
    return Picture(source, round(figure.get_figwidth() * _PIXELS_PER_INCH), title, caption)
