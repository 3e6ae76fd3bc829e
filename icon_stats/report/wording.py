"""Numbers as they stand in a sentence or a legend."""


def percent(share: float) -> str:
    """A share for a sentence, rounded to 0% or 100% only if it is that.

    >>> [percent(share) for share in (0, 0.0002, 0.034, 0.456, 0.9999, 1)]
    ['0%', 'under 0.1%', '3.4%', '46%', 'over 99%', '100%']
    """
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
