"""Keeping text from being run as a formula when a spreadsheet opens a CSV file.

Such text is written behind an apostrophe. So is text that already looks guarded, which makes
taking one apostrophe off again exact.
"""

import polars as pl

_FORMULA = r"[' ]*[=+\-@\t\r]"
_NEGATIVE_NUMBER = r"^-[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?$"


def guard(text: pl.Series) -> pl.Series:
    risky = text.str.contains(f"^{_FORMULA}") & ~text.str.contains(_NEGATIVE_NUMBER)
    return text.zip_with(~risky.fill_null(False), "'" + text) if risky.any() else text


def unguard(text: pl.Series) -> pl.Series:
    if not text.str.starts_with("'").any():
        return text
    return text.str.replace(f"^'({_FORMULA})", "${1}")
