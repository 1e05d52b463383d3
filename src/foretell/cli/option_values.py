"""Reads the sizes, times and counts that options take."""

from __future__ import annotations

import argparse
import re

from foretell.errors import UsageError
from foretell.settings import NUMBER_PATTERN
from foretell.settings import byte_count as bytes_in

_SECONDS_IN = {None: 1, "us": 1e-6, "ms": 1e-3, "s": 1, "min": 60, "h": 3600, "d": 86400}


def byte_count(text: str) -> int:
    try:
        return bytes_in(text)
    except UsageError as error:
        raise argparse.ArgumentTypeError(error.message) from None


def seconds(text: str) -> float:
    match = re.fullmatch(NUMBER_PATTERN + "(us|ms|s|min|h|d)?", text)
    if match is None:
        raise argparse.ArgumentTypeError(f"{text} is not a time such as 90, 15min or 2h")
    return float(match[1]) * _SECONDS_IN[match[2]]


def speed(text: str) -> int:
    """A speed in bytes a second. Networks are rated in bits, and buses in bytes, so both are
    accepted."""
    match = re.fullmatch(r"(.*?)(?:(bps|bit(?:/s)?|b/s|(?<=[kKMGT])b)|Bps|/s)?", text, re.DOTALL)
    assert match is not None
    try:
        rate = byte_count(match[1]) // (8 if match[2] else 1)
    except argparse.ArgumentTypeError:
        rate = 0
    if rate == 0:
        raise argparse.ArgumentTypeError(f"{text} is not a speed such as 10GB/s or 25Gbit/s")
    return rate


def count(text: str) -> int:
    if not re.fullmatch("[0-9]{1,9}", text) or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number from 1 up")
    return int(text)


def port_number(text: str) -> int:
    if not re.fullmatch("[0-9]{1,5}", text) or int(text) >= 2**16:
        raise argparse.ArgumentTypeError(f"{text} is not a port from 0 to 65535")
    return int(text)
