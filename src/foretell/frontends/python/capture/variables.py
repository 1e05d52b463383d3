"""The variables that one loop or branch of a traced function assigns."""

from __future__ import annotations

from types import FrameType
from typing import Any

from foretell.frontends.python.capture.joins import UNBOUND
from foretell.frontends.python.source.control_flow import ControlPoint


class Variables:
    def __init__(self, frame: FrameType, point: ControlPoint) -> None:
        self._frame, self.point, self.names = frame, point, point.assigned

    def read(self) -> list[Any]:
        found = self._frame.f_locals
        return [found.get(name, UNBOUND) for name in self.names]

    def read_live(self) -> list[Any]:
        """Like `read`, but dead variables count as unbound."""
        pairs = zip(self.names, self.read(), strict=True)
        return [value if name in self.point.live else UNBOUND for name, value in pairs]

    def growing(self) -> dict[str, Any]:
        return {
            x: y for x, y in zip(self.names, self.read(), strict=True) if x in self.point.growing
        }

    def mentioned(self) -> list[Any]:
        """The values of all variables that the loop or branch reads."""
        found = self._frame.f_locals
        return [found[name] for name in self.point.mentioned if name in found]
