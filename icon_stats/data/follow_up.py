"""A censored time: which rows had the event, and whether their times are those of a follow-up."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icon_stats._util.errors import InputError, Notes, arg, quoted
from icon_stats.core.types import Mask
from icon_stats.data.ids import name_says, natural_key
from icon_stats.data.tables.frames import describe_row

_NO_EVENT = re.compile(
    r"(?<!un)cens|\b(?:cnsr|alive|living|survive|survivor|lost\b)|^(?:no|none|survival)$|^no |free$"
)


def read_events(
    name: str, status: NDArray[np.object_], positive: str | None, notes: Notes
) -> tuple[Mask, Mask]:
    """Which times ended in the event, and which in a competing one."""
    found = sorted(set(status), key=natural_key)
    events = [code for code in found if code != "0" and not name_says(code, _NO_EVENT)]
    is_plain = {"0", "1"} >= set(found) or (len(events) == 1 and not events[0].isdigit())
    wanted = positive or next(iter(events), "1")
    if positive is None and (not is_plain or name_says(name, _NO_EVENT)):
        raise InputError(
            f"{name!r} holds {quoted(found)}, and it is unclear which marks the event and which a "
            f"censored time. Name the event's value with {arg('positive')}."
        )
    if wanted not in found:
        raise InputError(f"No row has the event: {name!r} holds {quoted(found)}.")
    others = [code for code in found if code != wanted]
    censored = [code for code in others if code not in events] or others[:1]
    if (competing := ~np.isin(status, [wanted, *censored])).any():
        notes.add(
            f"In {name!r}, {quoted(censored)} is read as censored, and "
            f"{quoted(sorted(set(status[competing])))} as competing events. Except at a horizon "
            "those count as censored too, which gives the rate among people who had no other event."
        )
    return np.asarray(status == wanted), competing


def check_times(time: pd.Series, events: Mask, is_real: bool) -> None:
    """Refuse times that are no follow-up, or that one kind of row lacks."""
    if time.dtype.kind not in "iuf":
        raise InputError(
            f"With {arg('event')}, the outcome is the time until the event or the end of "
            f"follow-up, as a number; {time.name!r} holds dates or labels."
        )
    way_out = f"To use the column as it is, pass {arg('as_is', [time.name])}."
    if (negative := time < 0).any() and not is_real:
        raise InputError(
            f"The time {time.name!r} is negative in {negative.sum():,} rows, first in "
            f"{describe_row(time, int(negative.argmax()))}. Look for swapped dates. {way_out}"
        )
    lacking = time.isna().groupby(np.where(events, "rows with the event", "censored rows")).mean()
    if lacking.max() - lacking.min() > 0.5 and not is_real:
        raise InputError(
            f"{lacking.max():.0%} of the {lacking.idxmax()} lack a time in {time.name!r}, and "
            "leaving them out would bias every result. Give each row its time to the event or, if "
            f"it is censored, to its last follow-up. {way_out}"
        )
