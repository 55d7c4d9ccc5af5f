"""Reading and atomic writing of NetCDF files, with checksums and a format version."""

import os
from pathlib import Path

import xarray as xr

from trigdesign._utils.atomic_files import FORMAT_VERSION, write_atomically
from trigdesign._utils.errors import InputError
from trigdesign._utils.version import __version__

# Atomic writes need no file locks, and some file systems do not support them.
# HDF5 reads this variable when it is loaded, so it must be set before the import.
os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")
import netCDF4

# The default chunk cache is large enough to hold a second copy of each large variable.
_CHUNK_CACHE_BYTES = 2**20


def add_version_attributes(dataset: xr.Dataset, format_version: int) -> xr.Dataset:
    """Return `dataset` with the package version and `format_version` as attributes."""
    return dataset.assign_attrs(trigdesign_version=__version__, format_version=format_version)


def write_dataset(path: Path, dataset: xr.Dataset, format_version: int = 1) -> None:
    """Write `dataset` atomically, with a Fletcher-32 checksum on every floating-point array.

    `format_version` should be the oldest version that can represent the dataset, so that older
    releases can read the file. It is stored as an attribute, as is the package version.
    """
    versioned = add_version_attributes(dataset, format_version)
    encoding = {
        name: {"fletcher32": True}
        for name, variable in dataset.data_vars.items()
        if variable.dtype.kind == "f" and variable.ndim
    }
    netCDF4.set_chunk_cache(_CHUNK_CACHE_BYTES)
    with write_atomically(path) as temporary_path:
        versioned.to_netcdf(temporary_path, engine="netcdf4", encoding=encoding)


def read_dataset(path: Path) -> xr.Dataset:
    """Return the dataset in `path`, loaded into memory and without CF decoding.

    Raises `InputError` if the file is unreadable, corrupt, or newer than `FORMAT_VERSION`.
    """
    try:
        dataset = xr.load_dataset(path, engine="netcdf4", decode_cf=False)
        format_version = dataset.attrs["format_version"]
    except (OSError, RuntimeError, KeyError) as error:
        # The operating system's error codes are positive, and the NetCDF library's are negative.
        if (getattr(error, "errno", None) or 0) > 0:
            raise InputError(f"cannot read {path}: {os.strerror(error.args[0])}") from None
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            f"{path} is damaged or truncated ({cause}); delete it, and the next run makes it again"
        ) from None
    if format_version > FORMAT_VERSION:
        raise InputError(f"{path} has format version {format_version}; it needs a newer trigdesign")
    return dataset


def preload_netcdf() -> None:
    """Do the imports and the search for backends that xarray defers to its first use."""
    xr.backends.list_engines()
    xr.Dataset({"value": ("index", [0.0])}, coords={"index": [0]}).load()
