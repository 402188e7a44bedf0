"""Usage: kill_at.py N COMMAND... Kills the command as it enters its Nth call that changes a file.

All its threads count, and its child processes do not. Exits 0 if it was killed, 1 if it ended first.
"""

import ctypes
import os
import platform
import signal
import struct
import sys

TRACE_ME, SYSCALL, SET_OPTIONS, GET_SYSCALL_INFO = 0, 24, 0x4200, 0x420E
MARK_SYSCALLS, TRACE_THREADS, ALL_CHILDREN = 1, 8, 0x40000000
# write, openat, then the calls that sync, rename, cut, make or remove.
WRITE, OPEN, *OTHERS = {
    "x86_64": (1, 257, 74, 75, 76, 77, 82, 83, 84, 87, 258, 263, 264, 306, 316),
    "aarch64": (64, 56, 34, 35, 38, 45, 46, 82, 83, 267, 276),
}[platform.machine()]

libc = ctypes.CDLL(None)
libc.ptrace.argtypes = [ctypes.c_long] * 4


def is_entering_a_change(thread):
    info = ctypes.create_string_buffer(88)
    libc.ptrace(GET_SYSCALL_INFO, thread, len(info), ctypes.addressof(info))
    number, first, _, third = struct.unpack_from("4Q", info, 24)
    if info.raw[0] != 1:
        return False
    if number == WRITE:
        return os.path.isfile(f"/proc/{thread}/fd/{first}")
    return number in OTHERS or (number == OPEN and third & os.O_CREAT)


def main(remaining, command):
    pid = os.fork()
    if pid == 0:
        libc.ptrace(TRACE_ME, 0, 0, 0)
        os.execv(command[0], command)
    os.waitpid(pid, 0)
    libc.ptrace(SET_OPTIONS, pid, 0, MARK_SYSCALLS | TRACE_THREADS)
    libc.ptrace(SYSCALL, pid, 0, 0)
    while True:
        thread, status = os.waitpid(-1, ALL_CHILDREN)
        if not os.WIFSTOPPED(status):
            if thread == pid:
                return 0 if remaining <= 0 else 1
            continue
        stop = os.WSTOPSIG(status)
        if stop == signal.SIGTRAP | 0x80 and is_entering_a_change(thread):
            remaining -= 1
        if remaining <= 0:
            os.kill(pid, signal.SIGKILL)
        else:
            ours = stop in (signal.SIGTRAP, signal.SIGTRAP | 0x80, signal.SIGSTOP)
            libc.ptrace(SYSCALL, thread, 0, 0 if ours else stop)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2:]))
