"""Headers that take several rows, with groups of columns named above the columns' own names."""

from collections.abc import Sequence

from skillsets._tables.rows import FIGURE, YEAR, Merge, Row

_MOST_ROWS = 4


def stacked_header(rows: Sequence[Row], merges: Sequence[Merge]) -> list[Row]:
    """The rows of a header that starts at `rows[0]`: it, and those below that divide its groups into columns."""
    stack = [rows[0]]
    for position, row in enumerate(rows[1:_MOST_ROWS], 1):
        above = stack[-1]
        if row.number != above.number + 1 or not all(map(YEAR.fullmatch, [*above.figures, *row.figures])):
            break
        named = [index for index in range(len(row.cells)) if row.cell(index)]
        first = next(index for index in range(len(above.cells)) if above.cell(index))
        divided = {index for index in named if index > first and not above.cell(index)}
        merged = any(one.top == above.number == one.bottom and one.right in divided for one in merges)
        below = rows[position + 1 : position + _MOST_ROWS]
        over_figures = not row.figures and any(FIGURE.search(one.cell(index)) for one in below for index in divided)
        # Under a name that spans two columns, a row of data also has values under the names that span one.
        in_groups = {one.left for one in merges if one.top == above.number and one.right > one.left}
        merged = merged and (over_figures or all(index in in_groups or not above.cell(index) for index in named))
        has_amounts = any(FIGURE.match(text.lstrip("$€£¥₹( ")) for text in row.filled if not YEAR.fullmatch(text))
        if has_amounts or not (
            merged or (over_figures and any(one.figures for one in below) and _is_grouped(row, below))
        ):
            break
        stack.append(row)
    return stack


def _is_grouped(row: Row, below: Sequence[Row]) -> bool:
    """Whether the row has words above figures in two columns, which a row of data seldom has."""
    columns = [index for index in range(len(row.cells)) if row.cell(index)]
    return sum(any(FIGURE.fullmatch(one.cell(index)) for one in below) for index in columns) > 1


def joined_labels(stack: Sequence[Row], merges: Sequence[Merge]) -> list[str]:
    """Each column's name, after those of its groups. A group reaches over its merged cells, or else to the next."""
    width = max(len(row.cells) for row in stack)
    parts: list[list[str]] = [[] for _ in range(width)]
    starts: set[int] = set()
    for depth, row in enumerate(stack, 1):
        ends = {one.left: one.right for one in merges if one.top == row.number}
        group, end = "", 0
        for index in range(width):
            if text := row.cell(index):
                group, end = text, ends.get(index, index if ends else width)
                starts.add(index)
            elif index in starts or index > end or not any(lower.cell(index) for lower in stack[depth:]):
                group = ""
            if group:
                parts[index].append(group)
    return [" ".join(names) for names in parts]
