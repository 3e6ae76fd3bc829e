"""What a header says of scaling, sides and units, and the names of BIDS files."""

import warnings
from contextlib import nullcontext

import nibabel as nib
import numpy as np
import pytest
from nibabel.eulerangles import euler2mat

from icon_stats import IconError, IconWarning, read_nifti, voxel_map

pytestmark = pytest.mark.filterwarnings("error::icon_stats.IconWarning")

SCANS = np.random.default_rng(0).normal(size=(4, 3, 2, 30))
RAS = np.diag([2.0, 2, 3, 1])


def saved(path, values, dtype=None, unit=None):
    image = nib.Nifti1Image(values, RAS, dtype=dtype)
    image.header.set_xyzt_units(unit)
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(image, path)
    return path


def slabs(*labels):
    return np.ones((4, 3, 2)) * np.array(labels)[:, None, None]


@pytest.mark.parametrize(
    ("labels", "dtype"),
    [((0, 2, 17, 2035), "i2"), ((0, 2, 17, 14175), "u2"), ((-3, 0, 7, 116), "u1")],
)
def test_an_atlas_that_nibabel_scaled_to_integers(labels, dtype, tmp_path):
    atlas = saved(tmp_path / "atlas.nii", slabs(*labels), dtype)
    assert nib.load(atlas).dataobj.slope != 1
    store = read_nifti(nib.Nifti1Image(SCANS, RAS), atlas=atlas)
    assert store.grid.regions.tolist() == [label for label in labels if label]
    np.testing.assert_allclose(store["voxels"], SCANS[np.nonzero(labels)].mean((1, 2)).T)


@pytest.mark.parametrize(
    ("labels", "dtype", "cause"),
    [((0, 2, 17, 2035), "u1", "steps of 7.98"), ((0, 2.3, 17, 2035), "i2", "nearest neighbour")],
)
def test_an_atlas_whose_labels_are_lost(labels, dtype, cause, tmp_path):
    with pytest.raises(IconError, match=cause):
        read_nifti(
            nib.Nifti1Image(SCANS, RAS), atlas=saved(tmp_path / "a.nii", slabs(*labels), dtype)
        )


def test_a_scaled_masks_background_stays_outside(tmp_path):
    mask = saved(tmp_path / "mask.nii", slabs(0, -0.7, 0, 0.9), "i2")
    assert nib.load(mask).get_fdata().all()
    store = read_nifti(nib.Nifti1Image(SCANS, RAS), mask=mask)
    np.testing.assert_array_equal(store.grid.mask, slabs(0, 1, 0, 1))


@pytest.mark.parametrize(
    ("turn", "disagrees"),
    [
        (np.diag([-1, 1, 1]), True),
        (np.diag([-1, -1, 1]), True),
        (np.diag([-1, 1, -1]), True),
        (euler2mat(z=np.pi / 2), True),
        (euler2mat(0.3, 0.3, 0.3), False),
        (euler2mat(x=2), False),
    ],
)
@pytest.mark.parametrize("role", ["images", "mask", "atlas"])
def test_a_qform_that_disagrees_about_left_and_right(turn, disagrees, role):
    odd = nib.Nifti1Image(slabs(0, 1, 1, 1), RAS)
    odd.set_qform(nib.affines.from_matvec(turn) @ RAS, "scanner")
    options = {"images": nib.Nifti1Image(SCANS, RAS), role: odd}
    with warnings.catch_warnings(action="error"):
        with (
            pytest.raises(IconWarning if role == "images" else IconError, match="left and right")
            if disagrees
            else nullcontext()
        ):
            read_nifti(**options)
        np.testing.assert_array_equal(read_nifti(**options, as_is=["voxels"]).grid.affine, RAS)


def test_mixed_units_are_refused(tmp_path):
    bare, mm, micron = (
        saved(tmp_path / f"{unit}.nii", slabs(1, 1, 1, 1), unit=unit)
        for unit in ("unknown", "mm", "micron")
    )
    assert read_nifti([bare, mm], mask=bare)["voxels"].shape == (2, 24)
    for images, mask in (([bare, mm, micron], None), ([bare, mm], micron)):
        with pytest.raises(IconError, match=r"mm in .*mm.nii; micron in .*micron.nii"):
            read_nifti(images, mask=mask)


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.AnalyzeImage])
def test_a_map_claims_no_orientation_that_the_images_lack(kind, tmp_path):
    image, file = kind(SCANS, None), tmp_path / "scans.hdr"
    image.header.set_zooms((2, 2, 3, 1))
    nib.save(image, file)
    voxel_map(read_nifti(file), {"u": SCANS[0, 0, 0]}, concept="u", out=tmp_path / "map.nii")
    written = nib.load(tmp_path / "map.nii")
    assert (written.header["sform_code"], written.header["qform_code"]) == (0, 0)
    np.testing.assert_array_equal(written.affine, nib.load(file).affine)
    assert written.get_fdata().argmax() == 0


@pytest.mark.parametrize("kind", [nib.MGHImage, nib.Spm2AnalyzeImage])
def test_a_map_keeps_an_orientation_from_outside_a_nifti_header(kind):
    store = read_nifti(kind(SCANS.astype("f4"), RAS))
    image = voxel_map(store, {"u": SCANS[0, 0, 0]}, concept="u")
    assert image.header["sform_code"] == 2
    np.testing.assert_array_equal(image.affine, RAS)


@pytest.mark.parametrize(
    "names",
    [
        ["sub-1/func/sub-1_task-a_run-1_beta.nii", "sub-1/func/sub-1_task-a_run-2_beta.nii.gz"],
        ["sub-1/sub-1_acq-x_T1w.nii", "sub-2/ses-b/sub-2_ses-b_acq-x_run-1_T1w.nii"],
        ["sub-1_run-1_T1w.hdr", "sub-2_run-1_T1w.hdr"],
    ],
)
def test_the_suggested_pattern_matches_one_kind(names, tmp_path):
    folder = tmp_path / "study [2]"
    files = [saved(folder / name, SCANS[..., 0]) for name in names]
    saved(files[0].with_name("sub-1_T2w.nii"), SCANS[..., 1])
    with pytest.raises(IconError, match="several kinds") as caught:
        read_nifti(folder)
    assert read_nifti(str(caught.value).split("'")[-2]).ids == read_nifti(files).ids


def test_no_pattern_is_suggested_that_would_mix_kinds(tmp_path):
    for name in ("sub-1_T1w.nii", "sub-2_T1w.nii", "sub-1_acq-fast_T1w.nii"):
        saved(tmp_path / name, SCANS[..., 0])
    with pytest.raises(IconError, match=r"such as .*\*_acq-fast_T1w"):
        read_nifti(tmp_path)
