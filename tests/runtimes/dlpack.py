# SPDX-License-Identifier: GPL-2.0-only
"""Passes arrays from NumPy through libtm and back, in the form that the argument names."""

import ctypes
import os
import sys
import unittest
from ctypes import byref, c_char_p, c_int, c_int64, c_void_p, py_object, pythonapi

import numpy as np

VERSIONED = sys.argv.pop() == "versioned"
NAME = b"dltensor_versioned" if VERSIONED else b"dltensor"
USED_NAME = b"used_" + NAME
TM_READ, TM_READ_WRITE, TM_F32 = 1, 3, 12
TYPES = "i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8".split() + (["?"] if VERSIONED else [])

tm = ctypes.PyDLL(os.environ["BUILD"] + "/libtm.so")
tm.tm_error_message.restype = c_char_p
tm.tm_tensor_desc.restype = tm.tm_tensor_data.restype = c_void_p
tm.tm_tensor_is_constant.restype = ctypes.c_bool
pythonapi.PyCapsule_GetPointer.restype = c_void_p
pythonapi.PyCapsule_New.restype = py_object


def check(result: int) -> None:
    if result:
        raise OSError(-result, tm.tm_error_message().decode())


def take(array: np.ndarray) -> c_void_p:
    capsule = py_object(array.__dlpack__(max_version=(1, 1)) if VERSIONED else array.__dlpack__())
    call = tm.tm_tensor_from_dlpack if VERSIONED else tm.tm_tensor_from_dlpack_legacy
    tensor = c_void_p()
    check(call(c_void_p(pythonapi.PyCapsule_GetPointer(capsule, NAME)), byref(tensor)))
    pythonapi.PyCapsule_SetName(capsule, USED_NAME)
    return tensor


class Producer:
    def __init__(self, tensor: c_void_p, access: int) -> None:
        self.managed = c_void_p()
        if VERSIONED:
            check(tm.tm_tensor_to_dlpack(tensor, access, 0, byref(self.managed)))
        else:
            check(tm.tm_tensor_to_dlpack_legacy(tensor, 0, byref(self.managed)))

    def __dlpack__(self, **_: object) -> object:
        return pythonapi.PyCapsule_New(self.managed, NAME, None)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0


def give(tensor: c_void_p, access: int = TM_READ_WRITE) -> np.ndarray:
    """Also drops the caller's reference."""
    try:
        return np.from_dlpack(Producer(tensor, access))
    finally:
        tm.tm_tensor_unref(tensor)


def dense_copy(tensor: c_void_p, like: np.ndarray) -> c_void_p:
    """What libtm itself reads in the tensor, converted to f32 in libtm's own memory."""
    desc, copy = (c_int64 * 64)(), c_void_p()
    check(tm.tm_desc_init(desc, TM_F32, 0, c_int(like.ndim), (c_int64 * like.ndim)(*like.shape)))
    check(tm.tm_tensor_create(desc, None, byref(copy)))
    check(tm.tm_tensor_copy(copy, tensor, None))
    return copy


class Exchange(unittest.TestCase):
    def test_types_and_layouts(self) -> None:
        for dtype in TYPES:
            whole = (np.arange(120) % 101 - 20).astype(dtype).reshape(4, 5, 6)
            views = [whole, whole.T, whole[1:, ::2, 1:4], whole[::-1, :, ::-2], whole[:, None, 2],
                     whole[1, 2, 3, ...], whole[:, :0]]
            for array in views:
                with self.subTest(dtype=dtype, shape=array.shape, strides=array.strides):
                    tensor = take(array)
                    np.testing.assert_array_equal(give(dense_copy(tensor, array)), array.astype("f4"))
                    back = give(tensor)
                    np.testing.assert_array_equal(back, array)
                    self.assertEqual((back.dtype, back.shape), (array.dtype, array.shape))
                    self.assertTrue(back.ctypes.data == array.ctypes.data or not array.size)

    def test_the_deleter_runs_once(self) -> None:
        array = np.zeros(8)
        before = sys.getrefcount(array)
        back = give(take(array))
        self.assertEqual(sys.getrefcount(array), before + 1)
        del back
        self.assertEqual(sys.getrefcount(array), before)

    def test_a_refused_array_stays_numpys(self) -> None:
        array = np.zeros(8, complex)
        before = sys.getrefcount(array)
        self.assertRaisesRegex(OSError, "no type", take, array)
        self.assertEqual(sys.getrefcount(array), before)

    def test_read_only_stays_so(self) -> None:
        array = np.zeros(8)
        if not VERSIONED:
            tensor = take(array)
            check(tm.tm_tensor_set_constant(tensor, True))
            self.assertRaises(PermissionError, give, tensor)
            return
        give(take(array))[3] = 7
        self.assertEqual(array[3], 7)
        self.assertFalse(give(take(array), TM_READ).flags.writeable)
        repeated = np.broadcast_to(array, (3, 8))
        self.assertRaises(PermissionError, give, take(repeated))
        np.testing.assert_array_equal(give(take(repeated), TM_READ), repeated)


unittest.main()
