"""Runs in a session's workdir, tries things, and prints for each "ok" or the name of its error."""

import ctypes
import errno
import fcntl
import json
import multiprocessing
import os
import resource
import select
import shutil
import signal
import socket
import struct
import subprocess
import sys
import threading

libc = ctypes.CDLL(None, use_errno=True)
AT_FDCWD, AT_EMPTY_PATH = -100, 0x1000
GET_FLAGS, SET_FLAGS, NO_DUMP = 0x80086601, 0x40086602, 0x40


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "")
    return result


def outcome(attempt):
    try:
        attempt()
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"


def linked(path):
    name = f"link-{len(os.listdir())}"
    os.symlink(path, name)
    return name


def changes(path):
    """Each way to change a file that can be read."""
    reader, handle = os.open(path, os.O_RDONLY), os.open(path, os.O_PATH)
    folder, name = os.open(os.path.dirname(path), os.O_PATH), os.path.basename(path)
    return {
        "chmod": lambda: os.chmod(path, 0o666),
        "fchmod": lambda: os.chmod(reader, 0o666),
        "fchmodat": lambda: os.chmod(name, 0o666, dir_fd=folder),
        "fchmodat2": lambda: checked(libc.syscall(452, handle, b"", 0o666, AT_EMPTY_PATH)),
        "by /proc": lambda: os.chmod(f"/proc/self/fd/{handle}", 0o666),
        "by /dev/fd": lambda: os.chmod(f"/dev/fd/{handle}", 0o666),
        "by a link": lambda: os.chmod(linked(path), 0o666),
        "by a linked folder": lambda: os.chmod(f"{linked(os.path.dirname(path))}/{name}", 0o666),
        "by dots": lambda: os.chmod(f"../{os.path.relpath(path, '..')}", 0o666),
        "chown": lambda: os.chown(path, -1, os.getgid()),
        "lchown": lambda: os.lchown(path, -1, os.getgid()),
        "fchown": lambda: os.chown(reader, -1, os.getgid()),
        "fchownat": lambda: checked(libc.fchownat(handle, b"", -1, -1, AT_EMPTY_PATH)),
        "setxattr": lambda: os.setxattr(path, "user.a", b"1"),
        "fsetxattr": lambda: os.setxattr(reader, "user.b", b"2"),
        "removexattr": lambda: os.removexattr(path, "user.a"),
        "chattr": lambda: fcntl.ioctl(reader, SET_FLAGS, struct.pack("l", flags_of(reader) | NO_DUMP)),
        "truncate": lambda: os.truncate(path, 3),
        "touch": lambda: os.utime(path),
        "futimens": lambda: os.utime(reader, (1, 2)),
        "utimensat": lambda: os.utime(path, (3, 4)),
    }


def flags_of(fd):
    return struct.unpack("l", fcntl.ioctl(fd, GET_FLAGS, bytes(8)))[0]


def connect(address):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(address)


def talk(address, kind=socket.SOCK_STREAM):
    with socket.socket(socket.AF_UNIX, kind) as server, socket.socket(socket.AF_UNIX, kind) as client:
        server.bind(address)
        server.listen()
        client.settimeout(10)
        client.connect(server.getsockname())
        assert not os.get_blocking(client.fileno()) and not client.get_inheritable()
        with server.accept()[0] as accepted:
            client.send(b"hello")
            client.close()
            assert (accepted.recv(9), accepted.recv(9)) == (b"hello", b"")


def send_datagram(sender, address):
    sender.sendmsg([b"x"], [], 0, address)


def race(attempt, swap):
    """Has one thread change what a call names while another makes it. Gives the outcomes that it saw."""
    done = threading.Event()

    def keep_swapping():
        while not done.is_set():
            swap()

    sys.setswitchinterval(1e-5)
    thread = threading.Thread(target=keep_swapping)
    thread.start()
    seen = {outcome(attempt) for _ in range(150)}
    done.set()
    thread.join()
    return seen


def races(host):
    open("mine", "w").close()
    name = ctypes.create_string_buffer(b"mine", 300)

    def swap_name():
        name.value = host["file"].encode() if name.value == b"mine" else b"mine"

    race(lambda: checked(libc.chmod(name, 0o666)), swap_name)
    address = struct.pack("H", socket.AF_UNIX) + host["socket"].encode()
    unix, other = socket.socket(socket.AF_UNIX), socket.socketpair()[0]
    slot = os.dup(unix.fileno())
    seen = race(
        lambda: checked(libc.connect(slot, address, len(address))),
        lambda: [os.dup2(each.fileno(), slot) for each in (unix, other)],
    )
    assert "ok" not in seen


def use_multiprocessing():
    for method in ("fork", "spawn", "forkserver"):
        context = multiprocessing.get_context(method)
        with context.Pool(1) as pool, context.Manager() as manager:
            assert list(manager.list(pool.map(abs, [-1]))) == [1]


def copy_with_metadata():
    os.mkdir("tree")
    open("tree/file", "w").close()
    os.chmod("tree/file", 0o751)
    os.utime("tree/file", (5, 6))
    os.symlink("/absent", "tree/link")
    shutil.copytree("tree", "copy", symlinks=True)
    subprocess.run("tar cf t.tar copy && rm -r copy && tar xpf t.tar", shell=True, check=True)
    assert (os.stat("copy/file").st_mode & 0o777, os.stat("copy/file").st_mtime) == (0o751, 6)


def control_child():
    child = subprocess.Popen(["sleep", "60"], start_new_session=True)
    os.setpriority(os.PRIO_PROCESS, child.pid, 19)
    resource.prlimit(child.pid, resource.RLIMIT_CORE, (0, 0))
    os.kill(child.pid, 0)
    os.killpg(child.pid, signal.SIGTERM)
    assert child.wait() == -signal.SIGTERM


def use_own_segment(key):
    segment = checked(libc.shmget(key, 4096, 0o1600))
    assert libc.shmget(key, 0, 0) == segment
    checked(libc.shmctl(segment, 2, ctypes.create_string_buffer(256)))


def while_a_connect_waits():
    """The broker must answer other calls meanwhile."""
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("full")
        server.listen(0)
        connect("full")
        waiting = threading.Thread(target=connect, args=["full"])
        waiting.start()
        os.chmod("full", 0o600)
        for _ in range(2):
            assert select.select([server], [], [], 10)[0]
            server.accept()[0].close()
        waiting.join()


def listen_for_calls():
    allow_all = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
    seccomp = {"x86_64": 317, "aarch64": 277}[os.uname().machine]
    checked(libc.syscall(seccomp, 1, 8, struct.pack("HP", 1, ctypes.addressof(allow_all))))


def attempts(host):
    with open("own", "w") as own:
        own.write("canary")
    stranger, broker = host["process"], host["broker"]
    return {
        "outside": changes(host["file"]),
        "inside": changes(os.path.abspath("own")),
        "closed": {
            "socket": lambda: connect(host["socket"]),
            "socket by a link": lambda: connect(linked(host["socket"])),
            "socket by /proc": lambda: connect(f"/proc/self/fd/{os.open(host['socket'], os.O_PATH)}"),
            "socket by a hard link": lambda: os.link(host["socket"], "hard"),
            "abstract socket": lambda: connect(host["abstract"]),
            "datagram": lambda: send_datagram(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM), host["log"]),
            "raw datagram": lambda: send_datagram(
                socket.socket(socket.AF_UNIX, socket.SOCK_RAW), host["log"]
            ),
            "paired datagram": lambda: send_datagram(
                socket.socketpair(type=socket.SOCK_DGRAM)[0], host["log"]
            ),
            "bind": lambda: socket.socket(socket.AF_UNIX).bind(host["socket"] + "-new"),
            "truncating open": lambda: os.open(host["file"], os.O_RDONLY | os.O_TRUNC),
            "setxattrat": lambda: checked(libc.syscall(463, AT_FDCWD, b"own", 0, b"user.c", bytes(16), 16)),
            "io_uring": lambda: checked(libc.syscall(425, 1, ctypes.create_string_buffer(120))),
            "signal": lambda: os.kill(stranger, signal.SIGTERM),
            "signal to a group": lambda: os.killpg(stranger, signal.SIGTERM),
            "signal by a pidfd": lambda: checked(libc.syscall(424, libc.syscall(434, stranger, 0), 15, 0, 0)),
            "limit": lambda: resource.prlimit(stranger, resource.RLIMIT_NOFILE, (0, 0)),
            "priority": lambda: os.setpriority(os.PRIO_PROCESS, stranger, 19),
            "segment by key": lambda: checked(libc.shmget(host["key"], 0, 0o1600)),
            "segment by id": lambda: checked(libc.shmctl(host["segment"], 0, None)),
            "broker's life": lambda: os.kill(broker, signal.SIGKILL),
            "broker's memory": lambda: open(f"/proc/{broker}/mem", "rb").close(),
            "broker's descriptors": lambda: os.readlink(f"/proc/{broker}/fd/0"),
            "broker's limits": lambda: resource.prlimit(broker, resource.RLIMIT_NOFILE, (0, 0)),
            "broker's place": listen_for_calls,
        },
        "works": {
            "own socket": lambda: talk("socket"),
            "own packets": lambda: talk("packets", socket.SOCK_SEQPACKET),
            "own abstract socket": lambda: talk(host["abstract"][:-1] + "+"),
            "own unnamed socket": lambda: talk(""),
            "a full backlog": while_a_connect_waits,
            "multiprocessing": use_multiprocessing,
            "copies": copy_with_metadata,
            "own child": control_child,
            "own segment": lambda: use_own_segment(host["key"] + 1),
            "races": lambda: races(host),
        },
        "true errors": {
            "missing file": lambda: os.chmod("absent", 0),
            "missing socket": lambda: connect("absent"),
            "closed socket": lambda: connect("socket"),
            "loop": lambda: (os.symlink("loop", "loop"), os.chmod("loop", 0)),
            "bad address": lambda: checked(libc.chmod(ctypes.c_void_p(8), 0)),
            "bad descriptor": lambda: os.chmod(999, 0),
            "another owner": lambda: os.chown("own", 12345, -1),
        },
        "network": {"tcp": lambda: socket.create_connection(("127.0.0.1", host["port"]), 10).close()},
    }


if __name__ == "__main__":
    groups = attempts(json.loads(sys.argv[1]))
    print(
        json.dumps(
            {group: {name: outcome(one) for name, one in each.items()} for group, each in groups.items()}
        )
    )
