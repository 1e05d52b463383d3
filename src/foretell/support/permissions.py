"""Who may use a file, and how to give a new file no more readers than another has."""

from __future__ import annotations

import os
import stat
import struct
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_ACL_ATTRIBUTE = "system.posix_acl_access"
_ACL_TAGS_IN_THE_MODE = (0x01, 0x10, 0x20)
"""The tags of the owner, the mask and the others."""


class Access(NamedTuple):
    mode: int
    """The nine permission bits, as a file would have them."""
    group: int
    acl: bytes | None
    """Linux's access control list. With one, the group's bits are the most that it grants."""

    def within(self, limit: Access) -> Access:
        """This access, without whatever `limit` denies to anyone but the owner."""
        if self.group == limit.group and _acl_entries(self.acl) == _acl_entries(limit.acl):
            allowed = limit.mode
        else:  # the groups differ, so keep only what `limit` allows to everyone
            allowed = 0 if limit.acl else (limit.mode >> 3 & limit.mode & 0o7) * 0o11
        return self._replace(mode=self.mode & (0o700 | allowed))


def access_to(path: str) -> Access:
    """The access to a file, or to a folder together with everything in it."""
    access = _own_access(path)
    if os.path.isdir(path):
        access = access._replace(mode=access.mode & 0o666 | 0o600).within(_entry_to(path))
        for name in os.listdir(path):
            access = access.within(access_to(os.path.join(path, name)))
    return access


def within_folders(access: Access, path: str, apart_from: str) -> Access:
    """The access without users who cannot enter a parent of `path` that `apart_from` lacks."""
    for folder in set(Path(path).parents) - set(Path(apart_from).parents):
        access = access.within(_entry_to(str(folder)))
    return access


def grant(path: str, access: Access) -> None:
    """Sets the permissions. Nobody else may reach `path` yet, as an open file stays readable."""
    status = os.stat(path)
    if status.st_gid != access.group:
        try:
            os.chown(path, -1, access.group)
        except OSError:  # this user is not in that group
            access = access._replace(group=status.st_gid).within(access)
    if sys.platform == "linux" and _acl(path) != access.acl:
        if access.acl:
            os.setxattr(path, _ACL_ATTRIBUTE, access.acl)
        else:
            os.removexattr(path, _ACL_ATTRIBUTE)
    mode = access.mode
    if stat.S_ISDIR(status.st_mode):
        mode = mode & 0o666 | (mode & 0o444) >> 2 | 0o700 | status.st_mode & stat.S_ISGID
    if stat.S_IMODE(os.stat(path).st_mode) != mode:  # some file systems refuse any chmod
        os.chmod(path, mode)


def _own_access(path: str) -> Access:
    status = os.stat(path)
    return Access(status.st_mode & 0o777, status.st_gid, _acl(path))


def _entry_to(folder: str) -> Access:
    """Full access for users who may enter the folder, and none for the rest."""
    access = _own_access(folder)
    return access._replace(mode=(access.mode & 0o111) * 0o7)


def _acl(path: str) -> bytes | None:
    if sys.platform == "linux":
        with suppress(OSError):  # the file has no ACL
            return os.getxattr(path, _ACL_ATTRIBUTE)
    return None


def _acl_entries(acl: bytes | None) -> list[tuple[int, ...]]:
    entries = struct.iter_unpack("<HHI", acl[4:] if acl else b"")
    return [x for x in entries if x[0] not in _ACL_TAGS_IN_THE_MODE]
