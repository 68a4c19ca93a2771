"""Results that print as a heading over a table."""

from html import escape
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def data_frame(*arguments: Any, **options: Any) -> "pd.DataFrame":
    """`pandas.DataFrame`, which is imported here and not before."""
    import pandas as pd

    return pd.DataFrame(*arguments, **options)


def listed(labels: list[Any], most: int = 8) -> str:
    """The first few labels, for a message."""
    rest = f" and {len(labels) - most} more" if len(labels) > most else ""
    return ", ".join(map(repr, labels[:most])) + rest


class Summarised:
    """Prints its `_summary`, as text or in a notebook."""

    def _summary(self) -> tuple[str, "pd.DataFrame"]:
        raise NotImplementedError

    def __repr__(self) -> str:
        heading, table = self._summary()
        return f"{heading}\n{table.to_string(float_format='{:.4g}'.format)}"

    def _repr_html_(self) -> str:
        heading, table = self._summary()
        lines = escape(heading).replace("\n", "<br>")
        return f"<p>{lines}</p>{table.to_html(float_format='{:.4g}'.format)}"
