"""`open_store`: activations that were kept on disk."""

from icon_stats.data.store.reader import Store, store_at
from icon_stats.data.types import FilePath


def open_store(path: FilePath) -> Store:
    """Open a store that `capture` or `read_nifti` wrote. Its values stay on disk.

    Parameters
    ----------
    path : str or path
        The folder that was given as ``out``.

    Returns
    -------
    Store
        A mapping of name to layer, with ``ids``, ``path``, ``grid`` and ``gradients``.

    Examples
    --------
    >>> import nibabel, numpy as np, icon_stats
    >>> scans = nibabel.Nifti1Image(np.ones((2, 2, 2, 3)), np.eye(4))
    >>> written = icon_stats.read_nifti(scans, ids=["a", "b", "c"])
    >>> store = icon_stats.open_store(written.path)
    >>> store.ids, np.asarray(store["voxels"]).shape
    (('a', 'b', 'c'), (3, 8))
    """
    return store_at(path)
