"""Notes that warn at once, for tests of what lies behind the public functions."""

import warnings

from icon_stats import IconWarning
from icon_stats._util.errors import Notes


class Loud(Notes):
    def add(self, text, *, warning=False):
        if warning and text not in self.texts():
            warnings.warn(text, IconWarning, stacklevel=2)
        super().add(text, warning=warning)
