import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

from icon_stats._util.errors import muted


def test_only_these_messages_in_this_thread_are_muted():
    with warnings.catch_warnings(), ThreadPoolExecutor(1) as pool:
        warnings.simplefilter("error")
        before = list(warnings.filters)
        other = muted()
        with muted("Glyph"):
            warnings.warn("Glyph 7 is missing", stacklevel=1)
            with pytest.raises(UserWarning, match="Glyph"):
                pool.submit(warnings.warn, "Glyph 7 is missing").result()
            pool.submit(other.__enter__).result()
            with pytest.raises(UserWarning, match="Another"):
                warnings.warn("Another", stacklevel=1)
        pool.submit(other.__exit__, None, None, None).result()
        assert warnings.filters == before
