import gzip
import itertools
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import icon_stats
from icon_stats import IconError, IconWarning, open_store, read_nifti
from icon_stats._util.errors import Notes
from icon_stats.data.nifti.image import Image
from icon_stats.data.nifti.scans import find_scans

SHAPE = (4, 5, 6)
AFFINE = np.array([[-2, 0.1, 0, 30], [0.1, 2, 0.3, -40], [0, -0.2, 3, -16], [0, 0, 0, 1]])
SCANS = np.random.default_rng(0).normal(size=(3, *SHAPE)).astype(np.float32)
ROWS = SCANS.reshape(3, -1)


def image(values, affine=AFFINE, kind=nib.Nifti1Image):
    return kind(values, affine)


def save(path, values=SCANS[0], **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(image(values, **options), path)
    return path


def cohort(folder, names):
    return [save(folder / name, scan) for name, scan in zip(names, itertools.cycle(SCANS))]


def voxels(store):
    assert list(store) == ["voxels"]
    return np.asarray(store["voxels"])


def test_every_way_to_name_the_images(tmp_path):
    files = cohort(tmp_path / "a [1]", ["s1.nii", "s2.nii.gz", "s3.img"])
    (files[0].parent / "._s1.nii").write_text("left by macOS")
    (files[0].parent / "s1.json").write_text("{}")
    sources = [
        files,
        map(str, files),
        np.array(files, str),
        pd.Series(files),
        [nib.load(file) for file in files],
        sorted(files[0].parent.glob("s?.[nih]*")),
        files[0].parent,
        str(tmp_path / "**" / "s*"),
    ]
    for source in sources:
        store = read_nifti(source)
        np.testing.assert_array_equal(voxels(store), ROWS, strict=True)
        assert store.ids == ("s1", "s2", "s3")
    for source in (dict(zip("cba", files, strict=True)), pd.Series(files, list("cba"))):
        assert read_nifti(source).ids == ("c", "b", "a")
    assert read_nifti(files, ids=np.array([7.0, 8.0, 9.0])).ids == ("7", "8", "9")
    np.testing.assert_array_equal(voxels(read_nifti(files[::-1])), ROWS[::-1])


def test_a_4d_image_has_a_row_for_each_volume(tmp_path):
    stacked = np.moveaxis(SCANS, 0, 3)
    for source in (save(tmp_path / "all.nii.gz", stacked), image(stacked)):
        store = read_nifti(source)
        np.testing.assert_array_equal(voxels(store), ROWS)
        np.testing.assert_array_equal(list(find_scans([source], None, Notes(), False)), SCANS)
        assert store.ids is None
    assert read_nifti(save(tmp_path / "one.nii", stacked[..., :1])).ids == ("one",)


@pytest.mark.parametrize(
    ("names", "ids"),
    [
        (["sub-01/anat/sub-01_T1w", "sub-02/anat/sub-02_run-1_T1w"], ("sub-01", "sub-02")),
        (
            ["sub-1/ses-a/sub-1_ses-a_T1w", "sub-1/ses-b/sub-1_ses-b_T1w"],
            ("sub-1_ses-a", "sub-1_ses-b"),
        ),
        (["sub-1/sub-1_run-1_T1w", "sub-1/sub-1_run-2_T1w"], ("sub-1_run-1", "sub-1_run-2")),
        (["0012/mri/brain", "0013/mri/brain"], ("0012", "0013")),
        (["sub-01/anat/T1", "sub-02/anat/T1"], ("sub-01", "sub-02")),
        (["ill/scan.1", "well/scan.1"], ("ill", "well")),
    ],
)
def test_ids_from_names(names, ids, tmp_path):
    cohort(tmp_path, [f"{name}.nii.gz" for name in names])
    store = read_nifti(tmp_path)
    assert store.ids == ids
    np.testing.assert_array_equal(voxels(store), ROWS[:2])


def test_a_bids_folder_must_hold_one_kind_of_image(tmp_path):
    cohort(tmp_path, ["sub-1/anat/sub-1_T1w.nii", "sub-2/anat/sub-2_T1w.nii"])
    save(tmp_path / "derivatives/sub-1/sub-1_mask.nii")
    assert read_nifti(tmp_path).ids == ("sub-1", "sub-2")
    save(tmp_path / "sub-3/anat/sub-3_T2w.nii")
    with pytest.raises(IconError, match=r"kinds of image: '\*_T1w' and '\*_T2w'") as caught:
        read_nifti(tmp_path)
    save(tmp_path / "derivatives/sub-1/sub-1_T1w.nii")
    suggested = str(caught.value).split("'")[-2]
    assert read_nifti(suggested).ids == ("sub-1", "sub-2")


def test_an_order_that_could_be_meant_two_ways(tmp_path):
    cohort(tmp_path, ["s1.nii", "s2.nii", "s10.nii"])
    np.testing.assert_array_equal(voxels(read_nifti(tmp_path)), ROWS)
    with pytest.raises(IconError, match="ambiguous"):
        read_nifti(tmp_path, ids=["a", "b", "c"])


def test_all_48_orientations_come_out_as_the_first():
    first = image(SCANS[0])
    turned = [
        first.as_reoriented(np.column_stack([axes, signs]))
        for axes in itertools.permutations(range(3))
        for signs in itertools.product([1, -1], repeat=3)
    ]
    np.testing.assert_array_equal(voxels(read_nifti([first, *turned])), ROWS[[0] * 49])
    mask = image((SCANS[0] > 0).astype(np.uint8)).as_reoriented(np.array([[2, -1], [0, 1], [1, 1]]))
    np.testing.assert_array_equal(voxels(read_nifti(first, mask=mask))[0], ROWS[0][ROWS[0] > 0])


@pytest.mark.parametrize(
    "other",
    [
        image(SCANS[0][:3]),
        image(SCANS[0], AFFINE @ nib.affines.from_matvec(np.eye(3), [1, 0, 0])),
        image(SCANS[0], AFFINE @ nib.affines.from_matvec(np.eye(3), [0, 0.1, 0])),
        image(SCANS[0], AFFINE @ np.diag([1, 1, 1.01, 1])),
        image(SCANS[0], AFFINE @ np.diag([-1, 1, 1, 1])),
        image(SCANS[0], AFFINE @ np.diag([2, 2, 2, 1])),
    ],
)
def test_another_grid_is_refused(other, tmp_path):
    nib.save(other, tmp_path / "odd.nii")
    first = save(tmp_path / "first.nii")
    for options in ({"images": [first, tmp_path / "odd.nii"]}, {"images": first, "mask": other}):
        with pytest.raises(IconError, match=r"odd\.nii is on another grid than .*first\.nii"):
            read_nifti(**options)


def test_doubt_about_left_and_right(tmp_path):
    analyze = save(tmp_path / "old.img", kind=nib.AnalyzeImage)
    np.testing.assert_array_equal(voxels(read_nifti(analyze)), ROWS[:1])
    flipped = nib.as_closest_canonical(image(SCANS[0], nib.load(analyze).affine))
    with pytest.raises(IconError, match=r"old\.img records no orientation"):
        read_nifti([flipped, analyze])
    mirrored = image(SCANS[0])
    mirrored.set_qform(np.eye(4), code=1)
    with pytest.warns(IconWarning, match="disagree about left and right"):
        read_nifti(mirrored)


def test_types_and_scaling_keep_every_value(tmp_path):
    binary = (SCANS[0] > 0).astype(np.float32)
    assert voxels(read_nifti([image(binary)] * 2)).dtype == np.uint8
    scaled = image(1e6 + SCANS[0].astype(float))
    scaled.set_data_dtype(np.int16)
    nib.save(scaled, tmp_path / "scaled.nii")
    large = image(np.full(SHAPE, 2**24 + 1, np.int32))
    for later in (image(binary * 256), image(-binary), large, nib.load(tmp_path / "scaled.nii")):
        stored = voxels(read_nifti([image(binary), later], out=tmp_path / "s"))
        np.testing.assert_array_equal(stored, [binary.ravel(), later.get_fdata().ravel()])


def test_mask(tmp_path):
    cohort(tmp_path, ["a.nii", "b.nii", "c.nii"])
    inside = SCANS[0] > 0
    file = save(tmp_path / "mask.nii", np.where(inside, 255, np.nan))
    for mask in (file, str(file)):
        read_nifti(tmp_path, mask=mask, out=tmp_path / "store")
        store = open_store(tmp_path / "store")
        np.testing.assert_array_equal(voxels(store), SCANS[:, inside])
        np.testing.assert_array_equal(store.grid.mask, inside)
        np.testing.assert_allclose(store.grid.affine, AFFINE, atol=1e-6)
    np.testing.assert_array_equal(
        voxels(read_nifti(image(SCANS[1]), mask=inside))[0], SCANS[1][inside]
    )
    haze = np.where(np.arange(inside.size).reshape(SHAPE) % 5, 0.01, 1)
    with pytest.raises(IconError, match=r"probabilities.*as_is=\['mask'\]"):
        read_nifti(image(SCANS[0]), mask=haze)
    assert read_nifti(image(SCANS[0]), mask=haze, as_is=["mask"]).grid.mask.all()
    stripped = read_nifti(image(SCANS[0]), mask=1000 * inside * haze)
    np.testing.assert_array_equal(stripped.grid.mask, inside)


def test_atlas_gives_region_means():
    labels = np.random.default_rng(1).choice([0, 1002, 3, 17], SHAPE)
    scans = [image(scan) for scan in SCANS]
    store = read_nifti(scans, atlas=image(labels.astype(np.float32)))
    expected = [[scan[labels == k].mean(dtype=float) for k in (3, 17, 1002)] for scan in SCANS]
    np.testing.assert_allclose(voxels(store), expected, rtol=1e-12)
    assert store.grid.regions.tolist() == [3, 17, 1002]
    mask = (labels != 17) & (SCANS[0] > 0)
    with pytest.warns(IconWarning, match="left out: '17'"):
        store = read_nifti(scans, atlas=labels, mask=mask)
    expected = [[scan[mask & (labels == k)].mean(dtype=float) for k in (3, 1002)] for scan in SCANS]
    np.testing.assert_allclose(voxels(store), expected, rtol=1e-12)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_nan_is_refused_only_inside_the_mask(bad, tmp_path):
    holed = SCANS[1].copy()
    holed[1, 2, 3] = bad
    files = [save(tmp_path / "a.nii"), save(tmp_path / "holed.nii", holed)]
    for options in ({}, {"mask": np.ones(SHAPE)}, {"atlas": np.ones(SHAPE)}):
        with pytest.raises(IconError, match=r"holed\.nii has NaN .*\(1, 2, 3\)"):
            read_nifti(files, out=tmp_path / "store", **options)
        assert not (tmp_path / "store").exists()
    for mask in (np.isfinite(holed), "finite"):
        stored = voxels(read_nifti(files, mask=mask))
        np.testing.assert_array_equal(stored, SCANS[:2, np.isfinite(holed)])


def cut(path, length):
    path.write_bytes(path.read_bytes()[:length])
    return path


BAD_FILES = {
    "x.nii": (lambda path: cut(save(path), -1), "truncated"),
    "x.nii.gz": (lambda path: cut(save(path), -20), "truncated|cut short"),
    "x.img": (lambda path: cut(save(path), 100), "truncated"),
    "header.nii": (lambda path: cut(save(path), 100), "cut short"),
    "empty.nii.gz": (lambda path: path.touch(), "not a NIfTI"),
    "text.nii": (lambda path: path.write_text("<html>" * 200), "not a NIfTI"),
    "text.nii.gz": (lambda path: path.write_text("<html>" * 200), "not a NIfTI"),
    "short.nii.gz": (
        lambda path: path.write_bytes(gzip.compress(image(SCANS[0]).to_bytes()[:-4])),
        "truncated",
    ),
    "x.mgz": (lambda path: save(path, kind=nib.MGHImage), "not a NIfTI"),
    "absent.nii": (lambda path: None, "no file"),
    "alone.hdr": (lambda path: save(path).with_suffix(".img").unlink(), r"no file .*alone\.img"),
    "headless.img": (lambda path: save(path).with_suffix(".hdr").unlink(), r"headless\.hdr"),
    "complex.nii": (lambda path: save(path, SCANS[0] * 1j), "complex"),
    "bold.nii": (lambda path: save(path, np.ones((*SHAPE, 2))), "2 volumes"),
    "warp.nii": (lambda path: save(path, np.ones((*SHAPE, 1, 3))), "has shape"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named_before_any_voxel_is_read(name, tmp_path, monkeypatch):
    make, message = BAD_FILES[name]
    make(tmp_path / name)
    monkeypatch.setattr(Image, "volumes", lambda *_: pytest.fail("voxels were read"))
    with pytest.raises(IconError, match=message) as caught:
        read_nifti([save(tmp_path / "good.nii"), tmp_path / name])
    assert str(tmp_path / name.partition(".")[0]) in str(caught.value)


def test_gzip_is_checked_to_its_end(tmp_path):
    whole = image(np.tile(SCANS[0], (4, 4, 4))).to_bytes()
    damaged = bytearray(gzip.compress(whole, compresslevel=0))
    damaged[len(damaged) // 2] ^= 1
    (tmp_path / "flipped.nii.gz").write_bytes(damaged)
    with pytest.raises(IconError, match=r"flipped\.nii\.gz is truncated or damaged \(CRC"):
        read_nifti(tmp_path / "flipped.nii.gz")
    (tmp_path / "parts.nii.gz").write_bytes(gzip.compress(whole[:999]) + gzip.compress(whole[999:]))
    stored = voxels(read_nifti(tmp_path / "parts.nii.gz"))
    np.testing.assert_array_equal(stored[0], np.tile(SCANS[0], (4, 4, 4)).ravel())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"images": []}, "empty"),
        ({"images": None}, "NoneType"),
        ({"images": SCANS}, "fitted as it is"),
        ({"images": "no/such/*.nii"}, "no images .* matching"),
        ({"ids": ["a"]}, "1 ids for 2 images"),
        ({"ids": ["a", "a"]}, "repeated"),
        ({"ids": "ab"}, "must be a list"),
        ({"mask": np.zeros(SHAPE)}, "zero everywhere"),
        ({"mask": np.ones((2, 2))}, r"\(2, 2\), and the images have shape \(4, 5, 6\)"),
        ({"mask": image(np.ones((*SHAPE, 2)))}, "2 volumes"),
        ({"atlas": SCANS[0]}, "not whole numbers"),
        ({"atlas": SCANS[0] > 0, "mask": SCANS[0] < 0}, "No region"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(IconError, match=message):
        read_nifti(**{"images": [image(SCANS[0]), image(SCANS[1])], **options})


def test_a_file_listed_twice(tmp_path):
    with pytest.raises(IconError, match="more than once"):
        read_nifti([save(tmp_path / "a.nii")] * 2)


def test_unusual_real_files_read_as_nibabel_reads_them(data_dir):
    files = sorted((data_dir / "nifti-forms").iterdir())
    assert len(files) == 5
    for file in files:
        values = nib.load(file).get_fdata()
        rows = values.reshape(np.prod(values.shape[:3]), -1).T
        finite = np.isfinite(rows).all(axis=0)
        store = read_nifti(file, mask=None if finite.all() else "finite")
        np.testing.assert_allclose(voxels(store), rows[:, finite], rtol=1e-7)


def test_real_lesion_loads_by_region(data_dir, tmp_path):
    atlas = data_dir / "lesions" / "Parcellation_403areas.nii.gz"
    file = shutil.copy(data_dir / "lesions" / "Subject_002.nii.gz", tmp_path)
    store = read_nifti(tmp_path, atlas=atlas)
    labels, lesion = (np.asarray(nib.load(path).dataobj).ravel("F") for path in (atlas, file))
    expected = pd.Series(lesion[labels > 0], dtype=float).groupby(labels[labels > 0]).mean()
    np.testing.assert_allclose(voxels(store)[0], expected, rtol=1e-12)
    assert store.ids == ("Subject_002",) and len(expected) == 403


def test_a_store_joins_a_participants_table(tmp_path):
    cohort(tmp_path, [f"sub-0{number}/anat/sub-0{number}_T1w.nii" for number in range(1, 7)])
    age = np.array([31, 45, 52, 60, 28, 70])
    table = pd.DataFrame({"participant_id": [f"sub-0{k}" for k in range(1, 7)], "age": age})
    table[::-1].to_csv(tmp_path / "participants.tsv", sep="\t", index=False)
    result = icon_stats.fit(
        read_nifti(tmp_path), tmp_path / "participants.tsv", id="participant_id"
    )
    correlations = np.corrcoef(age, np.tile(ROWS, (2, 1)).T)[0, 1:]
    assert result.rsquared["voxels"] == pytest.approx(np.mean(correlations**2), abs=1e-6)


def test_ids_in_another_order_than_the_names_show_are_caught(tmp_path):
    files = cohort(tmp_path, [f"sub-0{number}_T1w.nii" for number in (1, 2, 3)])
    for source in (tmp_path, files):
        with pytest.raises(IconError, match=r"sub-01_T1w.nii the id 'sub-02', which is in the"):
            read_nifti(source, ids=["sub-02", "sub-03", "sub-04"])
        with pytest.raises(IconError, match=r"sub-02_T1w.nii gets the id '3'"):
            read_nifti(source, ids=[1, 3, 2])


@pytest.mark.filterwarnings("error")
def test_ids_that_do_not_contradict_the_names_are_taken(tmp_path):
    files = cohort(tmp_path, ["s0.nii", "s1.nii", "s2.nii"])
    numbered = cohort(tmp_path, ["0.nii", "1.nii", "2.nii"])
    for source, ids in [(files, "012"), (files, "cba"), (numbered, "123"), (files[:1] * 3, "abc")]:
        assert read_nifti(source, ids=list(ids)).ids == tuple(ids)
    assert read_nifti({"s1": files[0], "s0": files[1]}).ids == ("s1", "s0")


def test_a_volume_needs_one_value_for_each_column():
    scans = image(np.moveaxis(SCANS, 0, 3))
    atlas = np.arange(120).reshape(SHAPE) % 4
    grid = read_nifti(scans, atlas=atlas).grid
    for values in ([10, 20, 30], pd.Series([10, 20, 30], grid.regions)):
        np.testing.assert_array_equal(grid.volume(values), 10 * atlas)
    for options in ({}, {"mask": atlas > 0}, {"atlas": atlas}):
        for length in (1, 4):
            with pytest.raises(IconError, match="one value for each column"):
                read_nifti(scans, **options).grid.volume(np.ones(length))
