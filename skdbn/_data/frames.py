"""Read data frames, and take them apart. What works on a table takes arrays too.

narwhals recognises and reads a frame of any library. A pandas frame stays as it is, since narwhals
has no form for its repeated names and columns of mixed objects. `frame_types.py` builds new ones.
"""

from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies
from scipy import sparse

from skdbn._data.columns import Column, SparseColumn, built_in

# Reading


def is_frame(X: Any) -> bool:
    return dependencies.is_into_dataframe(X)


def stays_a_frame(X: Any) -> bool:
    """Tell whether `X` is a pandas frame, which `unframed` leaves as it is."""
    return dependencies.is_pandas_like_dataframe(X)


def column_names(X: Any) -> list[Any] | None:
    """Return the names of a frame's columns, or None for any other table."""
    if stays_a_frame(X):
        return X.columns.tolist()
    return nw.from_native(X, eager_only=True).columns if is_frame(X) else None


def has_number_types(X: Any, kinds: str = "biuf") -> bool:
    """Tell from its types alone whether each column of a frame or an array is of these kinds."""
    X = unframed(X)
    return all(dtype.kind in kinds for dtype in (X.dtypes if stays_a_frame(X) else [X.dtype]))


def unframed(X: Any) -> Any:
    """Return a frame that does not stay one as an array: of numbers, or else of objects."""
    if stays_a_frame(X) or not is_frame(X):
        return X
    frame = nw.from_native(X, eager_only=True)
    if all(dtype.is_numeric() for dtype in frame.schema.dtypes()):
        return frame.to_numpy()
    columns = [np.fromiter(column.to_list(), object, len(frame)) for column in frame.iter_columns()]
    return np.column_stack(columns)


def split_columns(table: Any, names: list[Any] | None = None) -> list[Column]:
    """Return the columns of a frame, an array or a sparse matrix. `names` stand in for its own."""
    titles = [f"Column {name!r}" for name in names or column_names(table) or range(table.shape[1])]
    if stays_a_frame(table):
        return [_Series(title, table.iloc[:, k]) for k, title in enumerate(titles)]
    if is_frame(table):
        return list(
            map(_from_narwhals, titles, nw.from_native(table, eager_only=True).iter_columns())
        )
    if sparse.issparse(table):
        table = sparse.csc_matrix(table)
        return [SparseColumn(title, table[:, k]) for k, title in enumerate(titles)]
    return [Column(title, table[:, k]) for k, title in enumerate(titles)]


@dataclass(frozen=True, eq=False)
class _Declared(Column):
    labels: list[Any]

    @property
    def declared_labels(self) -> list[Any]:
        return self.labels


def _from_narwhals(name: str, series: Any) -> Column:
    dtype = series.dtype
    if dtype.is_numeric():
        is_exact = dtype.is_integer() and not series.null_count()
        return Column(name, (series if is_exact else series.cast(nw.Float64)).to_numpy())
    cells = np.fromiter(series.to_list(), object, len(series))
    if dtype == nw.Boolean:
        return _Declared(name, cells, [False, True])
    return (
        _Declared(name, cells, list(dtype.categories)) if dtype == nw.Enum else Column(name, cells)
    )


class _Series(Column):
    """A column whose cells are a pandas series."""

    @property
    def declared_labels(self) -> list[Any] | None:
        if hasattr(self.cells.dtype, "categories"):
            return self.cells.dtype.categories.tolist()
        return super().declared_labels

    def is_among(self, values: list[Any]) -> np.ndarray:
        return self.cells.isin(values).to_numpy(bool)

    def _floats(self) -> np.ndarray:
        return self.cells.to_numpy(np.float64, na_value=np.nan)

    def _distinct(self) -> tuple[list[Any], np.ndarray]:
        which, distinct = self.cells.factorize(use_na_sentinel=False)
        return [built_in(label) for label in distinct.tolist()], which


def with_nan_for_na(X: Any) -> Any:
    """NumPy turns None into NaN, but not pandas' NA among other objects."""
    pandas = dependencies.get_pandas()  # None unless imported, and then X holds no NA
    if pandas is None:
        return X
    if stays_a_frame(X):
        types = {k: object for k, dtype in X.dtypes.items() if dtype.kind == "O"}
        return X.astype(types).replace({pandas.NA: np.nan}) if types else X
    if not isinstance(X, list | tuple | np.ndarray):
        return X
    cells = np.asarray(X)
    return np.where(pandas.isna(cells), np.nan, cells) if cells.dtype == object else X


# Taking apart, and putting together


def take_rows(values: Any, rows: Any) -> Any:
    """Return some rows of a table or of a column, by position. None stays None."""
    if values is None:
        return None
    if stays_a_frame(values) or dependencies.is_pandas_like_series(values):
        return values.iloc[rows]
    if is_frame(values):
        frame = nw.from_native(values, eager_only=True)
        return frame[np.arange(len(frame))[rows]].to_native()
    return (values if hasattr(values, "shape") else np.asarray(values))[rows]


def take_columns(table: Any, columns: np.ndarray) -> Any:
    """Return some columns of an `unframed` table, by a mask or by position."""
    return table.iloc[:, columns] if stays_a_frame(table) else table[:, columns]


def split_rows(table: Any, n_parts: int) -> Any:
    """Cut a table into equal parts: a list of frames, or an array (parts, rows, columns)."""
    n_rows = len(table) // n_parts
    if is_frame(table):
        return [take_rows(table, np.arange(k * n_rows, (k + 1) * n_rows)) for k in range(n_parts)]
    return table.reshape(n_parts, n_rows, -1)


def as_one_row(row: Any, *, keep_names: bool) -> Any:
    """Return a table that holds this row alone."""
    return row.to_frame().T if keep_names and dependencies.is_pandas_like_series(row) else [row]


def with_numbers(table: Any, columns: dict[int, np.ndarray]) -> Any:
    """Return a copy of an `unframed` table, with these floats as the columns at these places."""
    if stays_a_frame(table):
        table = table.copy()
        for k, values in columns.items():
            table.isetitem(k, values)
        return table
    if len(columns) == table.shape[1] and table.dtype.kind != "f":
        return np.column_stack(list(columns.values()))
    table = table.astype(table.dtype if table.dtype.kind == "f" else object)
    for k, values in columns.items():
        table[:, k] = values
    return table


def with_gaps(table: Any, is_gap: np.ndarray) -> Any:
    """Return a copy of an `unframed` table, with gaps in these cells."""
    if stays_a_frame(table):
        return table.mask(is_gap).infer_objects()
    if table.dtype.kind in "iuf":
        return np.where(is_gap, np.nan, table)
    return np.where(is_gap, np.array(None), table.astype(object))


def with_constants(table: Any, is_gap: np.ndarray, constants: np.ndarray) -> Any:
    """Return a copy of an `unframed` table, with each column's constant in its gaps."""
    if stays_a_frame(table):
        constants = np.broadcast_to(constants, table.shape)
        return table.astype(object).mask(is_gap, constants).infer_objects()
    is_text = table.dtype.kind in "OSUT"
    cells = table.astype(object if is_text else np.result_type(table, np.float32))
    np.copyto(cells, constants, where=is_gap)
    return cells


def side_by_side(
    parts: list[Any], order: np.ndarray, flags: np.ndarray, names: np.ndarray, *, has_labels: bool
) -> Any:
    """Join the columns of tables in this `order`, and then the boolean matrix `flags`.

    `names` end in those of the flags. Frames give a frame only if that is needed for labels.
    """
    parts = [part for part in parts if part.shape[1]]
    if stays_a_frame(parts[0]):
        pandas = import_pandas("Frames need")
        table = pandas.concat(parts, axis=1).iloc[:, order]
        if has_labels or not has_number_types(table):
            indicators = pandas.DataFrame(flags.astype(float), table.index)
            own = [*table.columns, *names[table.shape[1] :]]
            return pandas.concat([table, indicators], axis=1).set_axis(own, axis=1)
        is_single = all(dtype == np.float32 for dtype in table.dtypes)
        parts = [table.to_numpy(np.float32 if is_single else np.float64)]
        order = np.arange(table.shape[1])
    parts = [part.astype(object) if part.dtype.kind in "SUT" else part for part in parts]
    cells = np.hstack(parts)[:, order]
    return np.hstack([cells, flags.astype(np.float32)]) if flags.size else cells


def as_columns(y: Any) -> Any:
    """Return a vector as a table of one column, and anything else as it is."""
    if hasattr(y, "to_frame"):
        return y.to_frame()
    if is_frame(y) or sparse.issparse(y):
        return y
    cells = np.asanyarray(y, object if isinstance(y, list | tuple) else None)
    if cells.ndim != 1:
        return y if isinstance(y, list | tuple) else cells
    return [[cell] for cell in y] if isinstance(y, list | tuple) else cells[:, None]


def with_index_of(table: Any, X: Any) -> Any:
    return table.set_axis(X.index) if stays_a_frame(table) and stays_a_frame(X) else table


def floats_like(X: Any, values: np.ndarray, names: list[Any] | None = None) -> Any:
    """Return a matrix as the kind of table that `X` is, with its index and these or its names."""
    if stays_a_frame(X):
        columns = X.columns if names is None else names
        return import_pandas("Frames need").DataFrame(values, X.index, columns)
    if not is_frame(X):
        return values
    frame = nw.from_native(X, eager_only=True)
    titles = map(str, frame.columns if names is None else names)
    columns = dict(zip(titles, values.T, strict=True))
    return nw.from_dict(columns, backend=frame.implementation).to_native()


def import_pandas(who_needs: str) -> Any:
    try:
        import pandas
    except ImportError as error:
        raise ImportError(f"{who_needs} pandas: pip install 'skdbn[pandas]'.") from error
    return pandas


def with_names(X: np.ndarray, names: Any) -> Any:
    """Return `X` as a frame if there are column names."""
    return X if names is None else import_pandas("Named columns need").DataFrame(X, columns=names)
