"""Raw system calls, by their numbers on the machines that are known here."""

from __future__ import annotations

import ctypes
import os

# The calls from 424 on have the same number on every machine.
SHARED = """pidfd_send_signal=424 io_uring_setup=425 open_tree=428 move_mount=429 fsopen=430 fsconfig=431
    fsmount=432 fspick=433 openat2=437 mount_setattr=442 landlock_create_ruleset=444
    landlock_add_rule=445 landlock_restrict_self=446 fchmodat2=452"""
X64 = """open=2 ioctl=16 shmget=29 shmat=30 shmctl=31 socket=41 connect=42 sendto=44 sendmsg=46 bind=49
    listen=50 socketpair=53 kill=62 semget=64 semop=65 semctl=66 msgget=68 msgsnd=69 msgrcv=70 msgctl=71
    fcntl=72 truncate=76 chmod=90 fchmod=91 chown=92 fchown=93 lchown=94 rt_sigqueueinfo=129 utime=132
    setpriority=141 sched_setparam=142 sched_setscheduler=144 prctl=157 setxattr=188 lsetxattr=189
    fsetxattr=190 removexattr=197 lremovexattr=198 fremovexattr=199 tkill=200 sched_setaffinity=203
    semtimedop=220 tgkill=234 utimes=235 mq_open=240 mq_unlink=241 add_key=248 request_key=249 keyctl=250
    ioprio_set=251 openat=257 fchownat=260 futimesat=261 fchmodat=268 utimensat=280 rt_tgsigqueueinfo=297
    prlimit64=302 sendmmsg=307 sched_setattr=314 seccomp=317"""
ARM64 = """setxattr=5 lsetxattr=6 fsetxattr=7 removexattr=14 lremovexattr=15 fremovexattr=16 fcntl=25 ioctl=29
    ioprio_set=30 truncate=45 fchmod=52 fchmodat=53 fchownat=54 fchown=55 openat=56 utimensat=88
    sched_setparam=118 sched_setscheduler=119 sched_setaffinity=122 kill=129 tkill=130 tgkill=131
    rt_sigqueueinfo=138 setpriority=140 prctl=167 mq_open=180 mq_unlink=181 msgget=186 msgctl=187 msgrcv=188
    msgsnd=189 semget=190 semctl=191 semtimedop=192 semop=193 shmget=194 shmctl=195 shmat=196 socket=198
    socketpair=199 bind=200 listen=201 connect=203 sendto=206 sendmsg=211 add_key=217 request_key=218
    keyctl=219 rt_tgsigqueueinfo=240 prlimit64=261 sendmmsg=269 sched_setattr=274 seccomp=277"""
MACHINES = {"x86_64": (0xC000003E, X64), "aarch64": (0xC00000B7, ARM64)}

# A 32-bit Python on one of these kernels makes its calls by other numbers.
_machine = os.uname().machine if ctypes.sizeof(ctypes.c_long) == 8 else ""
# The audit architecture, or 0 on a machine whose calls are not known here.
ARCHITECTURE, _own = MACHINES.get(_machine, (0, ""))
NUMBERS = {name: int(number) for name, number in (pair.split("=") for pair in f"{SHARED} {_own}".split())}

libc = ctypes.CDLL(None, use_errno=True)


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def call(name: str, *arguments: object) -> int:
    """Makes a system call by its number, or else through the C library."""
    words = [ctypes.c_long(word) if isinstance(word, int) else word for word in arguments]
    result: int = libc.syscall(NUMBERS[name], *words) if name in NUMBERS else libc[name](*words)
    if result < 0:
        raise failure(ctypes.get_errno())
    return result
