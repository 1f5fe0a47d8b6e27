"""Tables for print()."""

from collections.abc import Sequence

from backplane import _native


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The first column is words and the rest are figures. Empty without rows."""
    if not rows:
        return ""
    cells = [[_native.printable(cell) for cell in row] for row in (headings, *rows)]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells)
