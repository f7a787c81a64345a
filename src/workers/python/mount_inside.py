"""Runs outside a bubblewrap sandbox, and changes its mounts while it runs.

Arguments: bubblewrap's process, and the launcher's. The input is a list of steps as JSON: `Step` in
sandbox/mounts.ts. After a failure the sandbox shows no more than the steps allow, but it may show less.
"""

from __future__ import annotations

import json
import os
import resource
import stat
import sys

sys.path.append(os.path.dirname(__file__))

from _confine.kernel import call  # noqa: E402
from _confine.mounts import (  # noqa: E402
    NO_DEVICES,
    NO_SUID,
    READ_ONLY,
    SEALED,
    attach,
    clone,
    detach,
    empty_folder,
    find,
)
from _confine.namespaces import become_owner_of  # noqa: E402

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Step = dict[str, Any]

CLONE_NEWNS = 0x20000
# Root owns the devices, and could change their modes on a mount that it may write.
FLAGS = {"read": SEALED, "copy": SEALED, "write": NO_SUID | NO_DEVICES, "device": READ_ONLY | NO_SUID}


def need(path: bytes) -> int:
    fd = find(path)
    if fd is None:
        raise FileNotFoundError(f"{os.fsdecode(path)} is gone")
    return fd


def is_folder(fd: int) -> bool:
    return stat.S_ISDIR(os.fstat(fd).st_mode)


def cover_for(place: int) -> int:
    """A file gets a device on a mount that forbids devices, so that it never looks like an empty file."""
    if is_folder(place):
        return empty_folder()
    nothing = need(b"/dev/null")
    cover = clone(nothing, SEALED)
    os.close(nothing)
    return cover


def require_one_mount(step: Step) -> None:
    if step.get("hasOlderMount") and not step.get("isInTemp"):
        raise PermissionError(f"a process may still reach {step['path']} by the way it had before a grant")


class Mounter:
    def __init__(self, wrapper: str, launcher: str) -> None:
        self.proc = os.open("/proc/self", os.O_PATH)
        self.hosts_devices = {device for device, _ in self.file_systems()}
        self.sandbox = become_owner_of("mnt", wrapper, launcher)
        self.host: int | None = None

    def read_own(self, name: str) -> bytes:
        with open(os.open(name, os.O_RDONLY, dir_fd=self.proc), "rb") as file:
            return file.read()

    def file_systems(self) -> list[tuple[bytes, bytes]]:
        lines = self.read_own("mountinfo").splitlines()
        return [(line.split()[2], line.partition(b" - ")[2].split()[0]) for line in lines]

    def mount_id(self, fd: int) -> bytes:
        return self.read_own(f"fdinfo/{fd}").partition(b"mnt_id:")[2].split()[0]

    def is_made_for_sandbox(self, fd: int) -> bool:
        number = os.fstat(fd).st_dev
        device = b"%d:%d" % (os.major(number), os.minor(number))
        return device not in self.hosts_devices and (device, b"tmpfs") in self.file_systems()

    def take_from_host(self, step: Step) -> int | None:
        """Closes what must stay closed in a private copy of the host's mounts, and clones the result."""
        if self.host is None:
            call("unshare", CLONE_NEWNS)
            self.host = os.open("ns/mnt", os.O_RDONLY, dir_fd=self.proc)
        call("setns", self.host, CLONE_NEWNS)
        if step.get("closed"):
            # The copy's mounts are slaves, since another user namespace owns them. So none reaches the host.
            call("unshare", CLONE_NEWNS)
        path = os.fsencode(step.get("copy") or step["path"])
        source = find(path)
        if source is None:
            return None
        closed = step.get("closed", [])
        # A copy may lie in a folder that is about to be closed.
        copies = {
            one["path"]: clone(need(os.fsencode(one["copy"])), SEALED) for one in closed if "copy" in one
        }
        for one in closed:
            place = find(os.path.relpath(os.fsencode(one["path"]), path), source)
            if place is not None:
                attach(copies.get(one["path"]) or cover_for(place), place)
        return clone(source, FLAGS[step["access"]])

    def writable(self, folder: int, path: bytes, step: Step) -> int:
        """The sandbox's empty folders are read-only, so this gives a clone that code cannot reach."""
        if path == b"/tmp" and step.get("isInTemp"):
            return folder
        if not self.is_made_for_sandbox(folder):
            raise FileNotFoundError(f"{step['path']} is gone")
        return clone(folder, 0, without=READ_ONLY, is_recursive=False)

    def make_place(self, path: bytes, as_folder: bool, step: Step) -> int:
        place = find(path)
        if place is not None:
            return place
        parent, name = os.path.split(path)
        folder = self.writable(self.make_place(parent, True, step), parent, step)
        if as_folder:
            os.mkdir(name, 0o755, dir_fd=folder)
        else:
            os.mknod(name, stat.S_IFREG | 0o444, dir_fd=folder)
        return need(path)

    def hide(self, path: bytes, step: Step) -> None:
        place = self.make_place(path, True, step) if step.get("isInTemp") else find(path)
        if place is None:
            return
        mode = os.fstat(place).st_mode
        if stat.S_ISCHR(mode) or (stat.S_ISDIR(mode) and self.is_made_for_sandbox(place)):
            os.close(place)
        else:
            require_one_mount(step)
            attach(cover_for(place), place)

    def link(self, path: bytes, step: Step) -> None:
        parent, name = os.path.split(path)
        folder = self.make_place(parent, True, step)
        try:
            os.stat(name, dir_fd=folder, follow_symlinks=False)
        except FileNotFoundError:
            os.symlink(os.fsencode(step["target"]), name, dir_fd=self.writable(folder, parent, step))

    def show(self, path: bytes, mount: int, step: Step) -> None:
        place = self.make_place(path, is_folder(mount), step)
        if self.mount_id(place) == self.mount_id(mount):
            return
        if os.fstat(place).st_nlink == 0:
            # Nothing can be mounted on the mount of something that the host has replaced.
            parent, name = os.path.split(path)
            detach(need(parent), name)
            place = need(path)
        attach(mount, place)

    def cover(self, path: bytes, copy: int | None, step: Step) -> None:
        place = find(path)
        if copy is None:
            raise FileNotFoundError(f"{step['copy']} is gone")
        if place is not None and not os.path.sameopenfile(place, copy):
            require_one_mount(step)
            attach(copy, place)

    def apply(self, steps: list[Step]) -> None:
        mounts = {at: self.take_from_host(step) for at, step in enumerate(steps) if step["access"] in FLAGS}
        call("setns", self.sandbox, CLONE_NEWNS)
        # A mount that a new one will cover is moved on top of it, with the processes that stand in it.
        for at, step in enumerate(steps):
            if step["access"] == "keep":
                mounts[at] = find(os.fsencode(step["path"]))
        for at, step in enumerate(steps):
            path, mount = os.fsencode(step["path"]), mounts.get(at)
            if step["access"] == "link":
                self.link(path, step)
            elif step["access"].startswith("hidden"):
                self.hide(path, step)
            elif step["access"] == "copy":
                self.cover(path, mount, step)
            elif mount is not None:
                self.show(path, mount, step)


def main(wrapper: str, launcher: str) -> None:
    steps = json.loads(sys.stdin.buffer.read())
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # In the sandbox's mounts, a path may lead to a file of the code's. So nothing is imported from here on.
    sys.meta_path.clear()
    try:
        Mounter(wrapper, launcher).apply(steps)
    except Exception as error:
        os.write(2, os.fsencode(str(error)))
        os._exit(1)
    os._exit(0)


main(*sys.argv[1:])
