"""The state of a network that is being run one trial at a time."""

from typing import Any

import numpy as np

from fasthgf import _core
from fasthgf.model.filtering import divergence_from, filter_scan, warn_of
from fasthgf.model.snapshot import Snapshot
from fasthgf.model.trials import Rows
from fasthgf.typing import Attributes, Divergence

_IMMUTABLE = (str, int, float, type(None))


class Stream:
    """An `Outcome` that moves on in place. Its beliefs stay in Rust until someone reads them.

    `options` is whatever must not change while it is in use; `trials` have gone before it.
    """

    def __init__(self, start: Snapshot, options: tuple[Any, ...], trials: int = 0) -> None:
        layout = start.layout
        scan, _ = filter_scan(start, Rows(layout.inputs, masked=True, timed=True), record=False)
        self.options, self._start, self._earlier = options, start, trials
        self.stepper = _core.Stepper(layout.graph, scan, start.values, layout.written)
        self.divergence: Divergence | None = None
        #: What has been handed out since the last trial.
        self.shown: dict[str, Any] = {}

    @property
    def trials(self) -> int:
        return self._earlier + self.stepper.trials

    @property
    def last_attributes(self) -> Attributes:
        if "last" not in self.shown:
            last = self._now().nested((), ())
            self.shown.update(last=last, seal=_Seal(last))
        return self.shown["last"]

    @property
    def node_trajectories(self) -> Attributes:
        if "row" not in self.shown:
            self.shown["row"] = self._now().nested((1,), ())
        return self.shown["row"]

    def is_edited(self) -> bool:
        """Whether `last_attributes` may no longer say what the stepper holds."""
        return "seal" in self.shown and not self.shown["seal"].is_intact()

    def snapshot(self) -> Snapshot:
        if self.is_edited():
            return Snapshot(self._start.layout, self.last_attributes, check=False)
        return self._now()

    def advance(self, values: Any, time_step: Any, observed: Any) -> bool:
        """Run a trial, unless the arguments are other than plain, valid numbers."""
        sound = self.stepper.advance(values, time_step, observed)
        if sound is None:
            return False
        self.shown.clear()
        if not sound and not self.divergence:
            found = divergence_from(self.stepper.divergence)
            self.divergence = found and found._replace(trial=self.trials - 1)
            if self.divergence:
                warn_of(self.divergence, self._start.layout.settings.volatility_updates)
        return True

    def _now(self) -> Snapshot:
        return self._start.with_values(self.stepper.slots())


class _Seal:
    """Notices edits to nested attributes, at a fraction of the cost of reading them again."""

    def __init__(self, attributes: Attributes) -> None:
        self._holders: list[dict[Any, Any]] = [attributes]
        self._arrays: list[np.ndarray] = []
        self._can_tell = True
        for holder in self._holders:
            for value in [value for value in holder.values() if not isinstance(value, _IMMUTABLE)]:
                if type(value) is dict:
                    self._holders.append(value)
                elif isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
                    self._arrays.append(value)  # type: ignore[arg-type]
                else:
                    self._can_tell = False
        self._copies = [holder.copy() for holder in self._holders]
        self._bytes = [array.tobytes() for array in self._arrays]

    def is_intact(self) -> bool:
        try:
            # Containers compare by identity first, so only a replaced array is compared at all.
            same = self._can_tell and self._holders == self._copies
        except (TypeError, ValueError):
            return False
        return same and [array.tobytes() for array in self._arrays] == self._bytes
