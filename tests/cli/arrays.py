# SPDX-License-Identifier: GPL-2.0-only
"""Checks of `tmctl convert` against NumPy. Usage: arrays.py TMCTL CHECK, in an empty folder."""
import itertools
import subprocess
import sys

import numpy as np

TYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
RANDOM = np.random.default_rng(1)


def seeded(dtype: str, shape: tuple[int, ...]) -> np.ndarray:
    """Any bit pattern, NaNs with payloads included."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = RANDOM.integers(0, 2 if np.dtype(dtype) == bool else 256, size, np.uint8)
    return raw.view(dtype).reshape(shape)


def convert(array: np.ndarray, *options: str, version: tuple[int, int] | None = None) -> np.ndarray:
    with open("in.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    subprocess.run([sys.argv[1], "convert", "in.npy", "out.npy", *options], check=True)
    return np.load("out.npy")


def expect_bits(got: np.ndarray, wanted: np.ndarray) -> None:
    if wanted.dtype.byteorder == ">":
        wanted = wanted.byteswap().view(wanted.dtype.newbyteorder("<"))
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), (got.dtype, got.shape)
    assert got.tobytes() == wanted.tobytes(), (wanted.dtype, wanted.shape)


def types() -> None:
    for dtype, byte_order, order in itertools.product(TYPES, "<>", "CF"):
        array = seeded(byte_order + dtype, (3, 5, 7)).copy(order)
        expect_bits(convert(array), array)


def shapes() -> None:
    for shape in [(), (0,), (1,), (0, 16), (1, 8, 0, 64), (2,) * 8, (300, 301)]:
        for order, major in itertools.product("CF", (1, 2, 3)):
            array = seeded(">f4" if major == 2 else "<f4", shape).copy(order)
            expect_bits(convert(array, version=(major, 0)), array)


def large() -> None:
    """More than is converted at once, with either end as the outermost axis."""
    for order in "CF":
        array = seeded(">u4", (1, 1201, 1303, 3)).copy(order)
        expect_bits(convert(array, "--from=NHWC", "--to=NCHW"), array.transpose(0, 3, 1, 2))


def layouts() -> None:
    image = seeded("u1", (2, 9, 11, 3))
    planar = image.transpose(0, 3, 1, 2)
    expect_bits(convert(image, "--from=nhwc", "--to=nchw", "--dtype=float32"), planar.astype("f4"))
    padded = np.pad(image, [(0, 0)] * 3 + [(0, 5)])
    expect_bits(convert(image, "--from=NHWC", "--to=NHWC4"), padded[..., :4])
    expect_bits(convert(planar, "--from=NCHW", "--to=NC8HW8"), padded[:, None])
    deep = seeded("f4", (2, 8, 3, 5))
    blocked = deep.reshape(2, 2, 4, 3, 5).transpose(0, 1, 3, 4, 2)
    expect_bits(convert(deep, "--from=NCHW", "--to=NC4HW4"), blocked)
    expect_bits(convert(blocked, "--from=NC4HW4", "--to=NCHW"), deep)


def values() -> None:
    array = np.array([-1e4, -0.5, 0.5, 1.5, 2.5, 254.5, 1e4, 1e-7])
    expect_bits(convert(array, "--dtype=f16"), array.astype("f2"))
    expect_bits(convert(array, "--dtype=u8"), np.rint(array).clip(0, 255).astype("u1"))


def samples() -> None:
    """Files for the script to use."""
    np.save("good.npy", np.arange(6000, dtype="f4").reshape(20, 30, 10))
    np.save("complex.npy", np.ones(2, "c8"))
    np.save("objects.npy", np.array([{}, []], object))
    np.save("records.npy", np.zeros(2, [("x", "f4")]))
    np.save("strings.npy", np.array(["a"]))
    np.savez("archive.npz", a=np.ones(2))


if __name__ == "__main__":
    globals()[sys.argv[2]]()
