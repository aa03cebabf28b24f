"""`write DIR` saves arrays with NumPy and safetensors; `check DIR` reads those that Belfry saved."""

import sys
import zipfile
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

COUNTING = np.arange(24).reshape(2, 3, 4)


def write(folder: Path) -> None:
    """Every file in counting/ holds COUNTING."""
    counting = folder / "counting"
    counting.mkdir()
    codes = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
    for code in codes:
        np.save(counting / f"{code}.npy", COUNTING.astype("<" + code))
        np.save(counting / f"{code}-big-fortran.npy", np.asfortranarray(COUNTING.astype(">" + code)))
    for version in (1, 2, 3):
        with open(counting / f"version{version}.npy", "wb") as file:
            np.lib.format.write_array(file, COUNTING, version=(version, 0))
    arrays = {f"layer/{code}:0": COUNTING.astype(code) for code in codes}
    np.savez(folder / "stored.npz", **arrays)
    np.savez_compressed(folder / "deflated.npz", **arrays)
    zipfile.ZIP64_LIMIT = 0  # Makes every size and offset take its 64-bit form.
    np.savez_compressed(folder / "zip64.npz", **arrays)
    save_file(arrays, folder / "counting.safetensors", metadata={"naïve": 'a "b"'})

    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    halves = halves[~np.isnan(halves)]
    np.savez(folder / "halves.npz", narrow=halves, wide=halves.astype(np.float32))
    np.save(folder / "pickled.npy", np.array([{}], dtype=object))
    np.save(folder / "records.npy", np.zeros(2, dtype=[("shape", "i4")]))
    np.savez(folder / "strings.npz", names=np.array(["a"]))


def check(folder: Path) -> None:
    expected = {
        "f32": COUNTING.astype("f4"),
        "f64": COUNTING.astype("f8"),
        "i32": COUNTING.astype("i4"),
        "i64": COUNTING.astype("i8"),
        "u8": COUNTING.astype("u1"),
        "scalar": np.array(2.5, "f4"),
        "vector": np.array([-1, 1], "i4"),
        "émpty": np.zeros((0, 3), "f4"),
    }
    readings = [dict(np.load(folder / "all.npz")), {name: np.load(folder / f"{name}.npy") for name in expected}]
    for file in ("plain.safetensors", "checksummed.safetensors"):
        with safe_open(folder / file, "numpy") as opened:
            assert opened.metadata()["note"] == 'a "b"\n'
            names = opened.keys()
            readings.append({name: opened.get_tensor(name) for name in names})
    for reading in readings:
        assert reading.keys() == expected.keys()
        for name, array in expected.items():
            np.testing.assert_array_equal(reading[name], array, strict=True)
    assert not np.load(folder / "none.npz").files


{"write": write, "check": check}[sys.argv[1]](Path(sys.argv[2]))
