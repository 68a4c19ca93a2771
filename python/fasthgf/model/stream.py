"""The state of a network that is being run one trial at a time."""

from array import array
from typing import Any

from fasthgf import _core
from fasthgf.model.filtering import divergence_from, filter_scan, warn_of
from fasthgf.model.snapshot import Snapshot
from fasthgf.model.trials import Rows
from fasthgf.typing import Attributes, Divergence


class Stream:
    """An `Outcome` that moves on in place. Its beliefs stay in Rust until someone reads them.

    `options` is whatever must not change while it is in use; `trials` have gone before it.
    """

    def __init__(self, start: Snapshot, options: tuple[Any, ...] = (), trials: int = 0) -> None:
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
            self.shown["last"] = self.snapshot().nested()
        return self.shown["last"]

    @property
    def node_trajectories(self) -> Attributes:
        if "row" not in self.shown:
            self.shown["row"] = self.snapshot().nested((1,))
        return self.shown["row"]

    def takes_edits(self) -> bool:
        """Keep edits of the user's own keys in `last_attributes`. False if a slot was edited."""
        if "last" not in self.shown:
            return True
        shown = Snapshot(self._start.layout, self.shown["last"], check=False)
        # Bytes, so that NaN equals NaN.
        if (
            shown.traced
            or array("d", shown.values).tobytes() != array("d", self.stepper.slots()).tobytes()
        ):
            return False
        self._start = shown
        return True

    def snapshot(self) -> Snapshot:
        return self._start.with_values(self.stepper.slots())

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
