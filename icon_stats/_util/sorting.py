"""The order in which people expect names with numbers in them."""

import re


def natural_key(name: object) -> tuple[list[int | str], str]:
    """A sort key that compares runs of digits as numbers, and ignores case but for ties.

    >>> sorted(["scan10", "Scan9", "scan1"], key=natural_key)
    ['scan1', 'Scan9', 'scan10']
    """
    parts = re.split(r"([0-9]{1,18})", str(name).casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], str(name)
