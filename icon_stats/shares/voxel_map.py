"""`voxel_map`: the way back from a store of images to an image."""

import os
from functools import partial
from typing import Any, Unpack

import nibabel
import numpy as np
from numpy.typing import NDArray

from icon_stats._util.arguments import check_flag
from icon_stats._util.errors import InputError, unknown_name, warned
from icon_stats._util.files import atomic_path
from icon_stats._util.keywords import with_keywords
from icon_stats._util.progress import with_progress
from icon_stats._util.threads import runner_for, serial_blas
from icon_stats.core.blocks import block_jobs, blocks, working_type
from icon_stats.core.moments import covariances
from icon_stats.core.types import Floats
from icon_stats.data.layer_design import prepare
from icon_stats.data.layers.layer import Layer
from icon_stats.data.layers.manifest import Grid
from icon_stats.data.layers.stored import Store, open_store
from icon_stats.data.options import (
    DaskClient,
    FilePath,
    Joining,
    MissingRule,
    Names,
    Outcome,
    TableLike,
    TableOptions,
)
from icon_stats.shares.fitted_layers import fit_layers, naming_bad_values, screen_layers
from icon_stats.shares.shapes import fit_shaped

_NIFTI1_MAX_SIZE = 32767


@with_keywords
def voxel_map(
    store: Store | FilePath,
    concepts: TableLike,
    outcome: Outcome = None,
    *,
    concept: str,
    out: FilePath | None = None,
    formula: str | None = None,
    missing: MissingRule = "drop",
    curved: bool | Names | None = None,
    adjust: bool = True,
    client: DaskClient | None = None,
    **shared: Unpack[Joining],
) -> nibabel.Nifti1Image:
    """Map one concept's unique share: the R² that each voxel loses when the concept is left out.

    Its mean over the voxels that vary is `IconResults.unique` of the same fit. It describes an
    effect's size, and tests nothing.

    Parameters
    ----------
    store : store or path
        From `read_nifti`. With an atlas, each region is filled with its value.
    concepts, outcome, formula, missing, curved, client
        As in `fit`.
    concept : str
        The concept to map, named as in the fit's summary.
    out : path, optional
        A .nii or .nii.gz file to write the map to.
    adjust : bool
        Take off what the concept would explain by chance, so that voxels without an effect
        scatter around zero, some below it. With False every value is from 0 to 1.

    Returns
    -------
    nibabel.Nifti1Image
        On the grid of the first image, with 0 outside the mask and at constant voxels.

    Examples
    --------
    >>> import icon_stats
    >>> random = np.random.default_rng(0)
    >>> age, scans = random.normal(size=2000), random.normal(size=(2, 1, 1, 2000))
    >>> scans[0] += age
    >>> store = icon_stats.read_nifti(nibabel.Nifti1Image(scans, np.eye(4)))
    >>> image = voxel_map(store, {"age": age}, concept="age", adjust=False)
    >>> image.get_fdata().round(1).ravel().tolist()
    [0.5, 0.0]
    """
    options = TableOptions.among(locals())
    adjust = check_flag("adjust", adjust)
    if out is not None and not str(out).endswith((".nii", ".nii.gz")):
        raise InputError(f"Cannot write a map to {out}: the name must end in .nii or .nii.gz.")
    if isinstance(store, str | os.PathLike):
        store = open_store(store)
    if not isinstance(store, Store) or store.grid is None:
        raise InputError("A map needs the images' grid. Pass the whole store that read_nifti made.")
    with warned() as notes:
        design = prepare(store, concepts, outcome, options, notes)
        names = [item.name for item in design.concepts]
        if concept not in names:
            raise unknown_name("concept", concept, names)
        ((name, layer),) = design.layers.items()
        screen_layers(design)

        # The fit refuses what `fit` refuses, and measures how alike the rows of a cluster are.
        fit = partial(fit_layers, adjust=adjust, client=client)
        shaped = fit_shaped(design, fit(design, notes), fit, notes)
        span, credit = shaped.fitted.span, shaped.credit[names.index(concept)]
        with serial_blas():
            own, grouping = span.unique
            noise = shaped.fitted.fits[name].dependence.noise(span.basis)
            chance = float(noise.df(own[None], grouping)[0] @ credit / noise.residual_df[0])
        own = (own * np.sqrt(credit[grouping.owner]))[:, credit[grouping.owner] > 0]
        if not own.size:
            notes.warn(f"{concept!r} adds nothing to the other concepts, so its map is zero.")

        work = partial(_unique_shares, layer, span.basis, own, chance * adjust)
        with naming_bad_values(name, layer):
            runner = with_progress(runner_for(client), f"Mapping {concept!r}")
            shares = np.concatenate(list(runner(work, block_jobs(layer))))

        image = _image(store.grid, shares, concept)
        if out is not None:
            with atomic_path(out) as draft:
                image.to_filename(draft)
        return image


def _unique_shares(
    layer: Layer, basis: NDArray[Any], own: Floats, chance: float, job: range
) -> NDArray[np.float32]:
    """Each column's R² on the coordinates `own`, less `chance` times what is left unexplained."""
    parts, basis = [], basis.astype(working_type(layer))
    for block in blocks(layer, job):
        covariance = covariances(block, basis)
        unique = np.minimum(np.sum((covariance @ own) ** 2, axis=1), 1.0)
        residual = np.maximum(1 - np.sum(covariance**2, axis=1), 0.0) * (block.scale > 0)
        parts.append(unique - chance * residual)
    return np.concatenate(parts, dtype=np.float32)


def _image(grid: Grid, shares: NDArray[np.float32], concept: str) -> nibabel.Nifti1Image:
    kind: Any = nibabel.Nifti1Image if max(grid.shape) <= _NIFTI1_MAX_SIZE else nibabel.Nifti2Image
    image = kind(grid.volume(shares), grid.affine.copy())
    # With code 0 the map claims no orientation, and its affine follows from the voxel sizes alone.
    image.set_sform(grid.affine, code=grid.space)
    image.header.set_xyzt_units(grid.unit)
    image.header["descrip"] = f"unique share of {concept}".encode("ascii", "replace")[:79]
    result: nibabel.Nifti1Image = image
    return result
