"""`find_leaks`: the people and the near-duplicates that are in both training and test rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler
from sklearn.utils.extmath import randomized_svd

from icon_stats._util.errors import InputError, Notes, arg, warned
from icon_stats.core.types import Floats
from icon_stats.data.ids import as_ids, near_misses
from icon_stats.data.layers.activations import as_layers
from icon_stats.data.layers.layer import Layer, column_parts, project
from icon_stats.data.one_layer import column_order, only_layer
from icon_stats.data.options import Activations, FilePath, MissingCodes, Names, TableOptions
from icon_stats.data.tables.formats import as_column
from icon_stats.display.text import Summary, TextTable
from icon_stats.results.base import Results, per_row

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COMPONENTS, _LEARNT_ROWS, _LEARNT_VALUES, _NEIGHBOURS, _LISTED = 256, 4000, 2**24, 6, 10
_RATIO, _DIMENSIONS = 0.6, 27  # With these, 0.5% of rows are named by chance.


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Leaks(Results):
    """What the training and the test rows have in common. `find_leaks` returns one.

    Attributes
    ----------
    shared : tuple
        The people on both sides, if people were given.
    n_train, n_test, n_named : int
        The rows, and the test rows that are named.
    n_shared, n_shared_rows : int or None
        The people on both sides, and their test rows.
    cutoff : float
        The ratio below which a pair is named.
    notes : tuple of str
        Every remark and warning about the data.

    Examples
    --------
    >>> import numpy as np, icon_stats
    >>> layer = np.random.default_rng(0).normal(size=(40, 64))
    >>> icon_stats.find_leaks(layer[:30], layer[30:], cluster=(range(30), range(28, 38))).shared
    (28, 29)
    """

    _table: pd.DataFrame = per_row()
    _ratios: Floats = per_row()
    shared: tuple[Any, ...] = per_row()
    n_train: int
    n_test: int
    n_named: int
    n_shared: int | None
    n_shared_rows: int | None
    cutoff: float
    notes: tuple[str, ...]

    @property
    def finding(self) -> str:
        """The result in words, without any id."""
        text = (
            f"{self.n_named:,} of {self.n_test:,} test rows have a near-duplicate among the "
            "training rows. The search finds only the closest leaks, so there may be more."
        )
        if self.n_shared_rows is None:
            return text
        rows = f"{self.n_shared_rows / self.n_test:.1%} of the test rows"
        return f"{self.n_shared:,} people or clusters, with {rows}, are on both sides. {text}"

    def to_frame(self) -> pd.DataFrame:
        """The suspect pairs, closest first: the ``test`` and ``train`` ids or positions, and the
        ``ratio`` of their distance to that of the test row's sixth nearest training row."""
        return self._table[["test", "train", "ratio"]].copy()

    def save(self, path: FilePath, *, rows: bool = True) -> None:
        """As for any result, but the ids are kept unless ``rows=False``."""
        super().save(path, rows=rows)

    def summary(self) -> Summary:
        """The finding, and the closest pairs."""
        closest = self.to_frame()[:_LISTED].to_numpy(object) if hasattr(self, "shared") else ()
        rows = [[test, train, f"{ratio:.3f}"] for test, train, ratio in closest]
        pairs = TextTable(rows, ["Test", "Train", "Ratio"], title="Closest pairs", align="ll")
        guide = (
            f"Ratio: a pair's distance over that to the sixth nearest of {self.n_train:,} training "
            f"rows. Pairs below {self.cutoff:.2g} are named. Look at them before you drop any."
        )
        return Summary([pairs] * bool(rows), self.notes, guide=[self.finding, guide])

    def plot(self, *, ax: "Axes | None" = None) -> "Figure":
        """A histogram of all test rows' ratios, in which leaks are a tail to the left."""
        from icon_stats.patterns.figures import leak_ratios

        return leak_ratios(self._ratios, self.cutoff, ax)

    def plot_images(self, train: Any, test: Any = None, n: int = 10) -> "Figure":
        """The `n` closest pairs, side by side.

        Each side's images are as in `Exploration.plot_images`. One folder or mapping can serve
        both, if the rows have ids.
        """
        from icon_stats.patterns.figures import leak_sheet

        sides = {"test": (train if test is None else test, self.n_test)}
        return leak_sheet(self._table, sides | {"train": (train, self.n_train)}, n)


def find_leaks(
    train: Activations,
    test: Activations,
    *,
    cluster: tuple[Any, Any] | None = None,
    id: str | None = None,
    na_values: MissingCodes = None,
    as_is: Names | bool = (),
) -> Leaks:
    """Name the people, and the near-duplicate rows, that are in both training and test data.

    Parameters
    ----------
    train, test : layer
        The same layer for each set of rows, in any form that `fit` takes. The embedding of a
        general image model works best.
    cluster : pair of vectors, optional
        The person, lesion or slide of each training row, and of each test row.
    id, na_values, as_is
        As in `fit`, for layers that are tables.

    Returns
    -------
    Leaks

    Examples
    --------
    >>> import numpy as np, icon_stats
    >>> train, test = np.random.default_rng(0).normal(size=(2, 500, 64))
    >>> test[7] = train[42] + 0.1 * test[7]
    >>> icon_stats.find_leaks(train, test).to_frame()[["test", "train"]].to_dict("records")
    [{'test': 7, 'train': 42}]
    """
    options = TableOptions(id=id, na_values=na_values, as_is=as_is)
    with warned() as notes:
        old, new = (only_layer(as_layers(each, options, notes))[1] for each in (train, test))
        shared, n_shared_rows = (
            ((), None) if cluster is None else _shared(cluster, options, old, new)
        )
        known, asked = _whitened(old, new)
        # Copies of one training row would be each other's sixth nearest, and so hide a leak.
        rows = np.sort(np.unique(known[:, :8].round(4), axis=0, return_index=True)[1])
        if len(rows) < 2 * _NEIGHBOURS or known.shape[1] < 3:
            raise InputError(
                f"The training layer has {len(rows):,} different rows in {known.shape[1]} "
                f"directions. The search needs {2 * _NEIGHBOURS} rows and 3 directions."
            )
        if 5 * len(rows) < 4 * len(known):
            notes.warn(
                f"Only {len(rows):,} of {len(known):,} training rows differ. Unless they are "
                "copies, the layer is so coarse that rows are equal by chance: use a wider one."
            )
        search = NearestNeighbors(n_neighbors=_NEIGHBOURS, algorithm="brute").fit(known[rows])
        distances, nearest = search.kneighbors(asked)
        ratios = np.square(distances / distances[:, -1:])  # Squares are cosine distances.
        cutoff = _cutoff(ratios, notes)
        named = np.argsort(ratios[:, 0], kind="stable")[: np.sum(ratios[:, 0] < cutoff)]
        pairs = pd.DataFrame({"test_row": named, "train_row": rows[nearest[named, 0]]})
        for side, source, layer in (("test", test, new), ("train", train, old)):
            labels: Any = pd.Index(layer.ids or range(layer.n_rows))
            labels = source.index if isinstance(source, pd.DataFrame) and id is None else labels
            pairs[side] = labels[pairs[f"{side}_row"]].to_flat_index()
        return Leaks(
            _table=pairs.assign(ratio=ratios[named, 0]),
            _ratios=ratios[:, 0].copy(),
            shared=shared,
            n_train=old.n_rows,
            n_test=new.n_rows,
            n_named=len(named),
            n_shared=None if cluster is None else len(shared),
            n_shared_rows=n_shared_rows,
            cutoff=cutoff,
            notes=notes.texts(),
        )


def _shared(cluster: Any, options: TableOptions, *layers: Layer) -> tuple[tuple[Any, ...], int]:
    """The people on both sides, and how many test rows they have."""
    is_pair = isinstance(cluster, tuple | list) and len(cluster) == 2
    sides = [as_column(side, arg("cluster")) for side in cluster] if is_pair else []
    if [len(side) for side in sides] != [layer.n_rows for layer in layers]:
        raise InputError(
            f"{arg('cluster')} takes two vectors: the people of the {layers[0].n_rows:,} training "
            f"rows, and those of the {layers[1].n_rows:,} test rows."
        )
    old, new = (pd.Series(as_ids(side, arg("cluster"), unique=False)) for side in sides)
    if any(side.dtype.kind in "iuf" for side in sides):  # One side may have lost its padding.
        old, new = old.str.lstrip("0"), new.str.lstrip("0")
    hint = near_misses(sorted({*old} - {*new}), sorted({*new} - {*old}))
    if hint and not options.is_real("cluster"):
        raise InputError(
            f"The two sides of {arg('cluster')} may spell one person differently. {hint} If they "
            f"are different people, pass {arg('as_is', ['cluster'])}."
        )
    leaked = sides[1][new.isin(old).to_numpy()]
    return tuple(leaked.drop_duplicates().tolist()), len(leaked)


def _whitened(train: Layer, test: Layer) -> list[Floats]:
    """Both layers' rows on the white leading components of the first, each of length one."""
    order = column_order(test, train.shape[1:], train.names)
    count = np.clip(_LEARNT_VALUES // train.n_columns, 200, _LEARNT_ROWS)
    rows = np.random.default_rng(0).permutation(train.n_rows)[:count]
    blocks = (train.block(part.start, part.stop)[rows] for part in column_parts(train))
    some = np.hstack(list(blocks), dtype=np.float64)
    some[~np.isfinite(some)] = 0  # `project` names such a row.
    scaler = StandardScaler(copy=False).fit(some)
    # With few rows, later components would describe single ones.
    count = min(_COMPONENTS, max(len(rows) // 4, 3))
    _, sizes, axes = randomized_svd(scaler.transform(some), count, random_state=0)
    loadings = (axes.T / sizes.clip(1e-9))[:, sizes > 1e-4 * sizes[0]] / scaler.scale_[:, None]
    found = []
    for layer, side, at in ((train, "training", slice(None)), (test, "test", order)):
        own = loadings[at].astype(np.float32)
        scores = project(layer, scaler.mean_[at], own, f"The {side} layer")
        found.append(scores / np.linalg.norm(scores, axis=1, keepdims=True).clip(1e-30))
    return found


def _cutoff(ratios: Floats, notes: Notes) -> float:
    """In d dimensions, each of the five nearer rows is within a ratio r with chance r ** (d / 2).

    The second to fifth nearest give d, since a leak hardly moves them: the mean of minus the
    logarithms of those chances is 0.68. In few dimensions the cutoff falls faster than a fixed
    chance would have it, as d then differs much between rows.
    """
    dimensions = 2 * 0.68 / max(-np.log(ratios[:, 1:-1].clip(1e-12)).mean(), 1e-9)
    if dimensions < 0.9 * _DIMENSIONS:
        notes.add(
            f"The rows vary in only about {dimensions:.0f} dimensions, where some are close by "
            "chance, so the cutoff is lowered. A richer embedding would find more."
        )
    return float(max(_RATIO ** max(_DIMENSIONS / dimensions, 1) ** 1.75, 1e-6))
