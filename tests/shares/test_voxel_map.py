import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import icon_stats
from icon_stats import IconError, IconWarning, read_nifti, voxel_map

N, SHAPE = 90, (3, 4, 2)
AFFINE = np.array([[0, -2, 0, 9], [2, 0, 0, -7], [0, 0, 3, 5], [0, 0, 0, 1.0]])


@pytest.fixture(scope="module")
def cohort():
    random = np.random.default_rng(0)
    site, person = random.integers(3, size=N), np.arange(N) // 3
    table = pd.DataFrame({"age": site + random.normal(size=N), "site": np.array([*"abc"])[site]})
    scans = random.normal(size=(*SHAPE, N)) + random.normal(size=(*SHAPE, N))[..., person]
    scans[0] += table.age.to_numpy()
    scans[:, 1] += site == 1
    scans[2, 3, 0] = 4
    image = nib.Nifti1Image(scans, AFFINE)
    image.set_sform(AFFINE, "mni")
    return image, table, person


def test_each_voxel_is_the_rsquared_lost_in_statsmodels(cohort, tmp_path):
    image, table, _ = cohort
    mask = np.ones(SHAPE, bool)
    mask[1, 0] = False
    read_nifti(image, mask=mask, out=tmp_path / "store")
    voxel_map(tmp_path / "store", table, concept="site", adjust=False, out=tmp_path / "m.nii.gz")
    written = nib.load(tmp_path / "m.nii.gz")
    expected = np.zeros(SHAPE)
    for voxel in zip(*np.nonzero(mask & (image.get_fdata().std(axis=3) > 0)), strict=True):
        data = table.assign(y=image.get_fdata()[voxel])
        full, reduced = (smf.ols(model, data).fit() for model in ("y ~ age + site", "y ~ age"))
        expected[voxel] = full.rsquared - reduced.rsquared
    np.testing.assert_allclose(written.get_fdata(), expected, atol=1e-7)
    np.testing.assert_array_equal(written.affine, AFFINE)
    assert written.header["sform_code"] == 4


@pytest.mark.parametrize("adjust", [False, True])
@pytest.mark.parametrize("cluster", [None, "person"])
def test_the_mean_over_varying_voxels_is_the_unique_share(cohort, adjust, cluster):
    image, table, person = cohort
    table = table.assign(age=table.age.mask(table.index == 5))
    if cluster:
        table["person"] = person
    store, varies = read_nifti(image), image.get_fdata().std(axis=3) > 0
    unique = icon_stats.fit(store, table, adjust=adjust, cluster=cluster).unique["voxels"]
    for concept in ("age", "site"):
        shares = voxel_map(
            store, table, concept=concept, adjust=adjust, cluster=cluster
        ).get_fdata()
        assert shares[varies].mean() == pytest.approx(unique[concept], abs=1e-7)
        assert unique[concept] > 0 and shares[2, 3, 0] == 0


def test_regions_are_filled_with_their_share(cohort):
    image, table, _ = cohort
    atlas = np.broadcast_to(np.array([9, 0, 4])[:, None, None], SHAPE)
    shares = voxel_map(read_nifti(image, atlas=atlas), table[["age"]], concept="age", adjust=False)
    for plane in (0, 2):
        means = image.get_fdata()[plane].mean(axis=(0, 1))
        expected = np.corrcoef(means, table.age)[0, 1] ** 2
        np.testing.assert_allclose(shares.get_fdata()[plane], expected, atol=1e-7)
    assert not shares.get_fdata()[1].any()


def test_a_concept_that_adds_nothing(cohort):
    image, table, _ = cohort
    with pytest.warns(IconWarning) as caught:
        shares = voxel_map(read_nifti(image), table.assign(born=-table.age), concept="age")
    assert any("map is zero" in str(warning.message) for warning in caught)
    assert not shares.get_fdata().any()


def test_bad_input(cohort, tmp_path):
    image, table, _ = cohort
    store = read_nifti(image)
    with pytest.raises(IconError, match="Did you mean 'age'"):
        voxel_map(store, table, concept="Age")
    with pytest.raises(IconError, match="needs the images' grid"):
        voxel_map(store["voxels"], table, concept="age")
    with pytest.raises(IconError, match="must end in"):
        voxel_map(store, table, concept="age", out=tmp_path / "map.png")
    with pytest.raises(IconError, match="Cannot write"):
        voxel_map(store, table, concept="age", out=tmp_path / "absent" / "map.nii")
