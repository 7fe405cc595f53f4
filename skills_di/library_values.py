"""The values of numpy, pandas, SQLAlchemy and the standard library, as simpler ones.

None of the three is imported: whoever has one of its values has done that.
"""

import os
import sys
from array import array
from collections import UserString
from collections.abc import Iterable, Sequence, Set, ValuesView
from datetime import tzinfo
from fractions import Fraction
from types import SimpleNamespace
from typing import Any

_LONGEST_RANGE = 1_000_000


def is_row(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("sqlalchemy"), "Row", ()))


def objects_in(value: Any) -> list[Any]:
    """The Python objects in a numpy or pandas container. Columns of numbers or dates hold none, and are not read."""
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if pandas and isinstance(value, pandas.DataFrame):
        return [value.index, *(column for _, column in value.items())]
    if pandas and isinstance(value, pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray):
        return list(value) if value.dtype.kind == "O" else []
    if numpy and isinstance(value, numpy.ndarray | numpy.void) and value.dtype.hasobject:
        return [value.tolist()]
    return []


def simplified(value: Any) -> Any:
    """One step nearer to JSON: what it holds may need the same. A value of any other kind is returned itself."""
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if numpy and isinstance(value, numpy.ndarray | numpy.generic):
        return _from_numpy(value, numpy)
    if pandas and (simpler := _from_pandas(value, pandas)) is not value:
        return simpler
    if is_row(value):
        return dict(zip(_distinct(value._fields), value, strict=True))
    return _from_standard_library(value)


def _from_standard_library(value: Any) -> Any:
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, UserString | Fraction | tzinfo):
        return str(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, SimpleNamespace):
        return {name: item for name, item in vars(value).items() if not name.startswith("_")}
    if isinstance(value, range) and value[_LONGEST_RANGE:]:
        raise ValueError(f"a range of more than {_LONGEST_RANGE:,} numbers is too long to write out")
    if isinstance(value, array) and value.typecode in "uw":
        return value.tounicode()
    # A sequence that has keys too, as a `sqlite3.Row` does, is better read by those.
    is_list = isinstance(value, Sequence | Set | ValuesView | array) and not hasattr(value, "keys")
    return list(value) if is_list else value


def _from_numpy(value: Any, numpy: Any) -> Any:
    kind, names = value.dtype.kind, value.dtype.names
    if isinstance(value, numpy.ndarray):
        if kind in "biuUSO" or value.dtype == numpy.float64:
            return value.tolist()
        if value.ndim == 0 and not names:
            return None if numpy.ma.is_masked(value) else value[()]
        if value.ndim > 0:
            return list(numpy.asarray(value) if isinstance(value, numpy.matrix) else value)
    if names:
        return {name: value[name] for name in names}
    if kind == "f":
        return float(str(value))  # By its digits: widened, a float32's 0.1 is 0.10000000149011612.
    if kind in "mM" and numpy.isnat(value):
        return None
    # For some units, `item` gives a bare count.
    if kind == "M":
        return str(value) if isinstance(value.item(), int) else value.item()
    return value.astype("timedelta64[us]").item() if kind == "m" else value.item()


def _from_pandas(value: Any, pandas: Any) -> Any:
    def cells(column: Any) -> list[Any]:
        items = getattr(column, "array", column) if not isinstance(column, pandas.MultiIndex) else column
        return [None if pandas.isna(item) is True else item for item in items]

    def records(frame: Any, *, with_index: bool) -> list[dict[str, Any]]:
        levels = range(frame.index.nlevels if with_index else 0)
        names = ["index" if frame.index.names[n] is None else frame.index.names[n] for n in levels]
        columns = [*map(frame.index.get_level_values, levels), *(column for _, column in frame.items())]
        keys = _distinct([*names, *frame.columns])
        return [dict(zip(keys, row, strict=True)) for row in zip(*map(cells, columns), strict=True)]

    if value is pandas.NA or value is pandas.NaT:
        return None
    if isinstance(value, pandas.DataFrame):
        return records(value, with_index=value.index.name is not None or value.index.dtype.kind != "i")
    if isinstance(value, pandas.Series):
        if value.index.name is None and isinstance(value.index, pandas.RangeIndex):
            return cells(value)
        if value.index.is_unique and value.index.nlevels == 1:
            return dict(zip(value.index, cells(value), strict=True))
        return records(value.to_frame("value" if value.name is None else value.name), with_index=True)
    if isinstance(value, pandas.Index | pandas.api.extensions.ExtensionArray):
        return cells(value)
    return str(value) if isinstance(value, pandas.Period | pandas.Interval) else value


def _distinct(labels: Iterable[Any]) -> list[str]:
    """Keys for columns. A repeated name gets a number, so that no column is lost."""
    keys: dict[str, None] = {}
    for label in labels:
        name = ",".join(str(part) for part in label if part != "") if isinstance(label, tuple) else str(label)
        key, count = name, 1
        while key in keys:
            key = f"{name}_{(count := count + 1)}"
        keys[key] = None
    return list(keys)
