"""A small table, and ways to spell it."""

import numpy as np

HEADER = ["x_mm", "y_mm", "z_mm", "Bx_uT", "By_uT", "Bz_uT"]
POSITIONS = np.array([[0, -10.5, 20], [15, 0, -7.25], [-3, 8, 0.5], [4, 4, 1250], [9, -2, 6]])
FIELD = np.array(
    [[12.5, -3.25, 400], [0.125, 1234.5, 398.75], [-7, 0, 401.5], [3.5, -0.004, 399], [1, 2.5, 402.125]]
)
ROWS = [[f"{value:g}" for value in row] for row in np.c_[POSITIONS, FIELD]]


def cube(count=4, half_mm=20.0):
    """Nodes of a grid, z fastest."""
    return np.stack(np.meshgrid(*[np.linspace(-half_mm, half_mm, count)] * 3, indexing="ij"), -1).reshape(
        -1, 3
    )


def magnet(positions):
    """In µT: a uniform field, and that of a pole 90 mm away."""
    apart = positions - [10, -20, 87]
    return [20, 5, 500] + 4e5 * apart / np.linalg.norm(apart, axis=1, keepdims=True) ** 3


def csv(header, *columns, separator=","):
    return text(separator, header and header.split(","), np.column_stack(columns).astype(str).tolist())


def lines(separator=",", header=HEADER, rows=ROWS):
    return [separator.join(row) for row in ([header] if header else []) + list(rows)]


def text(separator=",", header=HEADER, rows=ROWS):
    return "\n".join(lines(separator, header, rows)) + "\n"


def with_line(index, line, separator=","):
    clean = lines(separator)
    return "\n".join([*clean[:index], line, *clean[index:]]) + "\n"


def with_cell(row, column, cell, separator=","):
    rows = [list(cells) for cells in ROWS]
    rows[row][column] = cell
    return text(separator, rows=rows)


def with_column(name, cells, separator=",", first=False):
    extended = [
        [extra, *row] if first else [*row, extra]
        for row, extra in zip([HEADER, *ROWS], [name, *cells], strict=True)
    ]
    return text(separator, None, extended)


def assert_clean(readings, kept=slice(None)):
    np.testing.assert_allclose(readings.positions_mm, POSITIONS[kept], rtol=1e-12, atol=1e-12)
    np.testing.assert_allclose(readings.field_uT, FIELD[kept], rtol=1e-12, atol=1e-12)
