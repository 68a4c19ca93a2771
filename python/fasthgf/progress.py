"""A progress bar that costs nothing until work has lasted a while."""

import time
from typing import Any, Self

QUIET_SECONDS = 1.0


class Progress:
    """A context manager to call with the units done; it draws in terminals and notebooks only."""

    def __init__(self, label: str, total: int, unit: str = "trial") -> None:
        self._label, self._total, self._unit = label, total, unit
        self._start = time.monotonic()
        self._bar: Any = None

    def __call__(self, done: int) -> None:
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif time.monotonic() - self._start > QUIET_SECONDS:
            from tqdm.auto import tqdm

            self._bar = tqdm(
                desc=self._label,
                total=self._total,
                initial=done,
                unit=self._unit,
                unit_scale=self._total > 10_000,
                leave=False,
                disable=None,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
