"""Element types."""

import enum
from typing import Any, TypeAlias

from backplane.errors import InvalidInput


class DType(enum.StrEnum):
    """An element type. It is the string that NumPy calls it, so `np.zeros(3, tensor.dtype)` works."""

    float64 = "float64"
    float32 = "float32"
    float16 = "float16"
    bfloat16 = "bfloat16"
    int64 = "int64"
    int32 = "int32"
    uint8 = "uint8"
    bool = "bool"


DTypeLike: TypeAlias = DType | str | Any
"""A DType, a name such as "float32" or "f32", or a type of NumPy's, PyTorch's or JAX's."""

SHORT_NAMES = dict(zip(DType, ("f64", "f32", "f16", "bf16", "i64", "i32", "u8", "bool"), strict=True))
BY_SHORT_NAME = {short: dtype for dtype, short in SHORT_NAMES.items()}
_BY_NAME = {
    "float": DType.float64,
    "int": DType.int64,
    **BY_SHORT_NAME,
    **{str(each): each for each in DType},
}


def as_dtype(given: DTypeLike) -> DType:
    if type(given) is DType:
        return given
    name = str(getattr(given, "__name__", given)).removeprefix("torch.")
    if name not in _BY_NAME:
        raise InvalidInput(f"there is no element type {name!r}; use one of {', '.join(DType)}")
    return _BY_NAME[name]


def short_name(given: DTypeLike) -> str:
    """As the native module and the reports spell it."""
    return SHORT_NAMES[as_dtype(given)]
