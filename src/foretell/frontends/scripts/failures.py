"""Describes a script's own error as Python would have shown it."""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable

from foretell import errors
from foretell.forecast.external import Place, Stop

_FORETELL = os.path.dirname(errors.__file__) + os.sep


def stop_for(error: BaseException, is_own: Callable[[str], bool]) -> Stop | None:
    """Describes an error, or returns None for an exit with status 0. `is_own` selects user
    files."""
    if isinstance(error, SystemExit) and _is_success(error.code):
        return None
    report = traceback.TracebackException.from_exception(error)
    places = [Place(x.filename, x.lineno or 0) for x in report.stack]
    places = [x for x in places if not x.file.startswith(_FORETELL) and is_own(x.file)]
    if isinstance(error, SyntaxError) and _is_in_own_file(error, is_own):
        places.append(Place(str(error.filename), error.lineno or 0))
    place = places[-1] if places else None
    if isinstance(error, SystemExit):
        how = f"with status {error.code}" if isinstance(error.code, int) else f"with: {error.code}"
        return Stop(place, f"the script exited {how}", is_scripts_error=True)
    _leave_out_our_frames(report)
    message = error.msg if isinstance(error, SyntaxError) else str(report)
    reason = f"{type(error).__name__}: {message}".strip().removesuffix(":")
    return Stop(place, reason, is_scripts_error=True, traceback="".join(report.format()))


def _is_success(code: object) -> bool:
    return code is None or (isinstance(code, int) and code == 0)


def _is_in_own_file(error: SyntaxError, is_own: Callable[[str], bool]) -> bool:
    return bool(error.filename and os.path.isfile(error.filename) and is_own(error.filename))


def _leave_out_our_frames(report: traceback.TracebackException) -> None:
    """Removes foretell's frames, and those of the import system and of the parser that foretell
    calls."""
    shown = []
    is_called_by_us = False
    for frame in report.stack:
        is_ours = frame.filename.startswith(_FORETELL)
        is_parser = is_called_by_us and os.path.basename(frame.filename) == "ast.py"
        if not (is_ours or is_parser or frame.filename.startswith("<frozen importlib")):
            shown.append(frame)
        is_called_by_us = is_ours
    report.stack[:] = shown
    for other in (report.__cause__, report.__context__, *(report.exceptions or ())):
        if other is not None:
            _leave_out_our_frames(other)
