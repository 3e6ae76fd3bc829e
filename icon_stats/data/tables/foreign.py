"""Files that people take for tables, but that are not read: each is refused by its name."""

import re
from pathlib import Path

from icon_stats._util.errors import InputError

_AS_CSV = "Save it as CSV, TSV, xlsx, Parquet or Feather."
_NIBABEL = "Load its values with nibabel, and pass an array with one row for each scan."

# The name, the endings of its files, the start of their content, and the way out.
FOREIGN = (
    ("an R data file (RDS or RData)", "rds|rdata|rda", (), "Read it in R, or use write.csv."),
    ("a MATLAB file", "mat", (b"MATLAB ",), "Load it with scipy.io.loadmat, and pass the values."),
    ("an HDF5 file", "h5|hdf5?|h5ad", (b"\x89HDF",), "Load it with h5py, and pass the values."),
    ("a GIFTI file", "gii", (), _NIBABEL),
    ("a CIFTI file", r"[dp]{1,3}(scalar|tseries|label|conn)\.nii", (), _NIBABEL),
    ("a JSON Lines file", "jsonl|ndjson", (), "Pass pandas.read_json(path, lines=True)."),
    ("a JSON or JSON Lines file", "json", (b'{"', b'[{"'), "Load it with pandas.read_json."),
    ("an old (xls) or password-protected workbook", "xls", (b"\xd0\xcf\x11\xe0",), _AS_CSV),
    ("a workbook in another format than xlsx", "ods|xlsb|numbers", (), _AS_CSV),
    ("an SQLite database", "sqlite3?", (b"SQLite f",), _AS_CSV),
    ("packed by bzip2, xz or zstd", "bz2|xz|zst", (), "Unpack it, or pack it with gzip."),
    ("an image", "nii|hdr|img", (), "Make a store of the images with read_nifti."),
    ("a NumPy file", "npy|npz", (b"\x93NUMPY",), "Load it with numpy.load, and pass the values."),
    (
        "a pickle, which can run code when it is opened",
        "pth?|pkl|pickle|joblib",
        (),
        "Load it yourself and pass the values, or save them with numpy.save.",
    ),
)


def refuse_foreign(path: Path, start: bytes) -> None:
    """Refuse a known format that is not read, by the file's name or by its first bytes."""
    for name, endings, starts, way_out in FOREIGN:
        if re.search(rf"\.({endings})(\.gz)?$", path.name.lower()) or start.startswith(starts):
            raise InputError(f"{path} is {name}, and is not read as a table. {way_out}")
