"""The ways in which people write numbers, dates and truth values, each with the SQL that reads it."""

import re
from dataclasses import dataclass

from skillsets._tables.names import literal


@dataclass(frozen=True)
class Notation:
    """Text that matches `pattern` (in both Python and RE2) is read by `conversion`, where `@` stands for the column.

    `option` is the `TableFile` setting that the notation implies, if it has a rival that reads the same text otherwise.
    """

    pattern: str
    conversion: str
    option: tuple[str, object] | None = None

    @property
    def setting(self) -> str:
        return "{}={!r}".format(*self.option) if self.option else ""

    def matches(self, text: str) -> bool:
        return re.fullmatch(self.pattern, text) is not None

    def value(self, column: str) -> str:
        """SQL for the column's value, given that all of it is in this notation or missing."""
        return self.conversion.replace("@", column)

    def misfit(self, column: str) -> str:
        """SQL that is true where the column is not in this notation."""
        return f"(NOT regexp_full_match({column}, {literal(self.pattern)}) OR {self.value(column)} IS NULL)"


# These mean "no value" among numbers and dates only: among words, NA may be Namibia.
MISSING = (
    *("-", "\u2013", "\u2014", "NA", "N/A", "n/a", "n.a.", "NaN", "nan", "NULL", "null", "None", "\\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"),
)

#: A currency or the percent sign, before or after a number.
UNIT = r"%|(?:US|[ACR]|NZ|HK)?\$|[€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL|zł|Kč|kr"

# No leading zero, and few enough digits to be held exactly: anything else is an id, and stays text.
_WHOLE = r"(0|[1-9][0-9]{0,14})"
_MINUS = "\u2212"
_GAPS = " \u00a0\u202f'\u2019"


def _number(mark: str, thousands: str) -> Notation:
    grouped = rf"[1-9][0-9]{{0,2}}([{thousands}{_GAPS}][0-9]{{3}}){{1,4}}"
    if thousands == ",":
        grouped += r"|[1-9][0-9]?(,[0-9]{2}){1,5},[0-9]{3}"  # lakhs and crores
    digits = rf"(({_WHOLE}|{grouped})([{mark}][0-9]+)?|[{mark}][0-9]+)"
    fraction = rf"{_WHOLE}[{mark}][0-9]+"
    # 12E3 is more often a code than a number, so a bare exponent needs its sign.
    scientific = rf"{fraction}[eE][-+]?[0-9]+|[0-9][eE][-+][0-9]+"
    # +4930123456 is a telephone number.
    signed = rf"[-{_MINUS}]?({digits}|{scientific}|(?i:inf|infinity))|\+({fraction}|[0-9]|[1-9][0-9]{{1,3}})"
    plain = f"translate(@, {literal(mark + _MINUS + '(' + thousands + _GAPS + ')')}, '.--')"
    return Notation(
        rf"{signed}|\({digits}\)|{digits}-",
        f"TRY_CAST(CASE WHEN suffix(@, '-') THEN '-' || rtrim({plain}, '-') ELSE {plain} END AS DOUBLE)",
        ("decimal", mark),
    )


def _whole_number(mark: str, thousands: str) -> Notation:
    return Notation(
        rf"0|-?[1-9][0-9]{{0,14}}|-?[1-9][0-9]{{0,2}}([{thousands}{_GAPS}][0-9]{{3}}){{1,4}}",
        f"TRY_CAST(translate(@, {literal(thousands + _GAPS)}, '') AS BIGINT)",
        ("decimal", mark),
    )


def _dates(pattern: str, formats: list[str], option: tuple[str, object] | None = None) -> list[Notation]:
    clocks = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]
    timed = [day + clock for day in formats for clock in clocks]
    return [
        Notation(pattern, f"try_strptime(@, {formats})::DATE", option),
        Notation(rf"({pattern})( [0-9]{{1,2}}:[0-9:]+( [AP]M)?)?", f"try_strptime(@, {timed})", option),
    ]


_ISO_DAY = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_CLOCK = r"[0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)?"
_YEAR_LAST = r"[0-9]{1,2}[-/][0-9]{1,2}[-/][0-9]{4}"

DURATION = Notation(r"-?[0-9]{1,6}:[0-5][0-9]:[0-5][0-9](\.[0-9]{1,3})?", "TRY_CAST(@ AS INTERVAL)")

NUMBERS = [
    Notation(r"0|-?[1-9][0-9]{0,17}", "TRY_CAST(@ AS BIGINT)"),
    _whole_number(".", ","),
    _whole_number(",", "."),
    # The commonest fractions, read the quick way.
    Notation(rf"-?{_WHOLE}(\.[0-9]+)?", "TRY_CAST(@ AS DOUBLE)", ("decimal", ".")),
    _number(".", ","),
    _number(",", "."),
]

#: In order of preference.
NOTATIONS = [
    *NUMBERS,
    Notation(r"(?i:true|false)", "TRY_CAST(@ AS BOOLEAN)"),
    Notation(_ISO_DAY, "TRY_CAST(@ AS DATE)"),
    Notation(rf"{_ISO_DAY}([T ]{_CLOCK})?", "TRY_CAST(@ AS TIMESTAMP)"),
    Notation(rf"{_ISO_DAY}[T ]{_CLOCK}(Z|[-+][0-9]{{2}}(:?[0-9]{{2}})?)", "TRY_CAST(@ AS TIMESTAMPTZ)"),
    Notation(r"[0-9]{2}:[0-9]{2}:[0-9]{2}", "TRY_CAST(@ AS TIME)"),
    DURATION,
    *_dates(r"[0-9]{4}/[0-9]{1,2}/[0-9]{1,2}", ["%Y/%m/%d"]),
    *_dates(r"[0-9]{1,2}\.[0-9]{1,2}\.[0-9]{4}", ["%d.%m.%Y"]),
    *_dates(_YEAR_LAST, ["%d/%m/%Y", "%d-%m-%Y"], ("day_first", True)),
    *_dates(_YEAR_LAST, ["%m/%d/%Y", "%m-%d-%Y"], ("day_first", False)),
    *_dates(r"[0-9]{1,2}[- ][A-Za-z]{3,9}[- ][0-9]{4}", ["%d %b %Y", "%d %B %Y", "%d-%b-%Y"]),
    *_dates(r"[A-Za-z]{3,9} [0-9]{1,2}, [0-9]{4}", ["%b %d, %Y", "%B %d, %Y"]),
]
