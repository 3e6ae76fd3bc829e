import io
from functools import partial

import pytest
from tqdm import tqdm

from icon_stats._util import progress


@pytest.mark.parametrize(
    ("traits", "shown"),
    [({}, False), ({"isatty": lambda _: True}, True), ({"__module__": "ipykernel.iostream"}, True)],
)
def test_a_bar_appears_only_on_a_terminal_or_in_a_notebook(traits, shown, monkeypatch):
    stream = type("Stream", (io.StringIO,), traits)()
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "tqdm", partial(tqdm, disable=False))
    assert list(progress.progress(range(3), "Working")) == [0, 1, 2]
    assert ("Working" in stream.getvalue()) == shown


def test_a_process_without_stderr(monkeypatch):
    monkeypatch.setattr("sys.stderr", None)
    assert list(progress.progress(range(3), "Working")) == [0, 1, 2]
