"""Numbers and names as they stand in a sentence or a legend."""

import math

from icon_stats.data.layers.activations import LONE_LAYER


def percent(share: float) -> str:
    """A share for a sentence, rounded to 0% or 100% only if it is that.

    >>> [percent(share) for share in (0, 0.0002, 0.034, 0.456, 0.9999, 1)]
    ['0%', 'under 0.1%', '3.4%', '46%', 'over 99%', '100%']
    """
    if math.isnan(share):
        return "n/a"
    if share < 1e-9:
        return "0%"
    if share < 0.001:
        return "under 0.1%"
    if 0.99 < share < 1 - 1e-9:
        return "over 99%"
    return f"{share:.1%}" if share < 0.0995 else f"{share:.0%}"


def confidence(alpha: float) -> str:
    return f"{100 * (1 - alpha):g}%"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def size(value: float, typical: float, sign: str = "") -> str:
    """A figure in a metric's units, with the decimals that give `typical` three digits.

    >>> size(0.8512, 0.8512), size(0.0412, 5.3, "+"), size(1234.5, 1234.5)
    ('0.851', '+0.04', '1,234')
    """
    if not math.isfinite(value):
        return "n/a"
    magnitude = math.floor(math.log10(abs(typical))) if typical and math.isfinite(typical) else -1
    return f"{value:{sign}z,.{max(2 - magnitude, 0)}f}"


def share_with_interval(share: float, *limits: float) -> str:
    """A share for a table.

    >>> share_with_interval(0.123, 0.0812, 0.17), share_with_interval(0.0002, 0, 0.004)
    ('12% (8.1 to 17)', '0.0% (0.0 to 0.4)')
    """
    if math.isnan(share):
        return "n/a"
    texts = [f"{100 * value:.{int(value < 0.0995)}f}" for value in (share, *limits)]
    return f"{texts[0]}%" + (
        " ({1} to {2})".format(*texts) if not all(map(math.isnan, limits)) else ""
    )


def layer_name(layer: str) -> str:
    """A layer in a sentence."""
    return "the layer" if layer == LONE_LAYER else f"the layer {layer!r}"
