# SPDX-License-Identifier: GPL-2.0-only
"""Checks against the safetensors package. Usage: models.py BUILD CHECK, in an empty folder."""
import subprocess
import sys

import ml_dtypes
import numpy as np
import safetensors
from safetensors.numpy import save_file

NUMPY_TYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
OTHER_TYPES = [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
METADATA = {"format": "pt", 'a "key"\n': "\u00e9\U0001f600"}


def run(program: str, *arguments: str) -> None:
    subprocess.run([f"{sys.argv[1]}/{program}", *arguments], check=True)


def write_model() -> dict[str, np.ndarray]:
    random = np.random.default_rng(1)
    model = {
        f"layer.{np.dtype(dtype).name}.\u00e9{len(shape)}": random.normal(size=shape).astype(dtype)
        for dtype in NUMPY_TYPES + OTHER_TYPES
        for shape in [(7,), (0, 16), (301, 3, 301)]
    }
    model["scalar"] = np.array(2.5, "f4")
    save_file(model, "theirs.safetensors", METADATA)
    return model


def read_raw(path: str) -> dict[str, object]:
    with open(path, "rb") as file:
        return dict(safetensors.deserialize(file.read()))


def both_ways() -> None:
    write_model()
    run("tests/files/resave", "theirs.safetensors", "ours.safetensors")
    assert read_raw("ours.safetensors") == read_raw("theirs.safetensors")
    with safetensors.safe_open("ours.safetensors", "numpy") as file:
        assert file.metadata() == METADATA


def no_tensors() -> None:
    save_file({}, "theirs.safetensors")
    run("tests/files/resave", "theirs.safetensors", "ours.safetensors")
    assert read_raw("ours.safetensors") == {}


def extraction() -> None:
    """Types that NumPy lacks come out as f32, which shows that their names mean the same here."""
    for name, array in write_model().items():
        widen = array.dtype in OTHER_TYPES
        run("tmctl", "convert", "theirs.safetensors", "out.npy", "--tensor", name,
            *["--dtype=f32"] * widen)
        got, wanted = np.load("out.npy"), array.astype("f4") if widen else array
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), name
        assert got.tobytes() == wanted.tobytes(), name


if __name__ == "__main__":
    globals()[sys.argv[2]]()
