"""`load`: a saved result."""

from icon_stats._util.arguments import check_path
from icon_stats._util.errors import InputError
from icon_stats.data.types import FilePath
from icon_stats.results.base import Results
from icon_stats.results.storage import from_bytes


def load(path: FilePath) -> Results:
    """Open a result that a result's ``save`` wrote, in this or any earlier release.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    result
        Of the type that was saved.

    Examples
    --------
    >>> import tempfile, icon_stats
    >>> result = icon_stats.fit([1.0, 3.0, 2.0, 5.0], {"age": [20, 40, 35, 70]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     result.save(f"{folder}/audit.icon")
    ...     icon_stats.load(f"{folder}/audit.icon").nobs
    4
    """
    try:
        data = check_path("path", path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    return from_bytes(data, str(path))
