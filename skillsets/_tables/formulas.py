"""What a formula's text says about its cell: whether it is worked out from other rows of its column."""

import re
from typing import NamedTuple

from skillsets._tables.names import column_index

_LONGEST = 8192  # Excel's own limit.
_REFERENCE = re.compile(r"(?<![\w!:])([A-Z]{1,3})(\d{1,7})(?::([A-Z]{1,3})(\d{1,7}))?(?![\w(!])")
_ADDS = re.compile(r"\+?(SUM\(|SUBTOTAL\((9|109),)[^()]*\)|\+?[A-Z]+\d+(\+[A-Z]+\d+)+")
_TABLE_COLUMN = re.compile(r"(SUM\(|SUBTOTAL\(\d+,)[\w.]*\[(?!.*#THISROW)[^@]*\]\)")
_SUMMARY = re.compile(r"\b((SUM|AVERAGE)IFS?|SUMPRODUCT)\(")


class Formula(NamedTuple):
    """A formula, as it bears on totals.

    Attributes:
        text: As it was written.
        derived: It works on several other rows of its own column.
        adds: It does nothing but add them up.
        continues: One of them is the row just above.
    """

    text: str
    derived: bool = False
    adds: bool = False
    continues: bool = False


def read_formula(text: str, number: int, index: int) -> Formula:
    """Read the formula of the cell in row `number` and column `index`."""
    plain = text[:_LONGEST].replace("$", "").replace(" ", "").upper()
    if _TABLE_COLUMN.fullmatch(plain):
        # An Excel table's totals row uses SUBTOTAL. A SUM may be over another table.
        return Formula(text, derived=True, adds=plain.startswith("SUBTOTAL"))
    references = _REFERENCE.findall(plain)
    own = [
        (int(top), int(bottom or top))
        for left, top, right, bottom in references
        if column_index(left) == index and right in ("", left) and not int(top) <= number <= int(bottom or top)
    ]
    if not own or (len(own) == 1 and ":" not in plain):
        return Formula(text)
    # A running balance uses another column too. So does a sum by category, for its condition.
    if len(own) < len(references):
        return Formula(text, derived=bool(_SUMMARY.search(plain)))
    return Formula(text, True, bool(_ADDS.fullmatch(plain)), any(bottom == number - 1 for _, bottom in own))
