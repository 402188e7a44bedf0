"""Runs a command, and interferes with its calls that change files.

disk_tracer.py kill N COMMAND...      kills it as it enters the Nth
disk_tracer.py EIO N COMMAND...       fails the Nth
disk_tracer.py ENOSPC N COMMAND...    fails the Nth, and each later one that needs room
disk_tracer.py power FOLDER COMMAND   leaves in FOLDER each state that a power cut could leave

All its threads count, and its child processes do not. It exits with the command's code, or with
NEVER_CAME if there was no Nth call.
"""

import ctypes
import errno
import os
import platform
import signal
import struct
import sys

from unsynced_disk import Disk

NEVER_CAME = 99
TRACE_ME, POKE_USER, SYSCALL, SET_OPTIONS, GET_SYSCALL_INFO = 0, 6, 24, 0x4200, 0x420E
MARK_SYSCALLS, TRACE_THREADS, ALL_CHILDREN = 1, 8, 0x40000000
# Where x86-64 keeps a call's result and its number.
RESULT_REGISTER, NUMBER_REGISTER = 80, 120
CALLS = {
    "x86_64": {"write": [1], "open": [257], "fsync": [74, 75], "syncfs": [306],
               "make": [82, 83, 258, 264, 316], "remove": [76, 77, 84, 87, 263]},
    "aarch64": {"write": [64], "open": [56], "fsync": [82, 83], "syncfs": [267],
                "make": [34, 38, 276], "remove": [35, 45, 46]},
}[platform.machine()]  # fmt: skip
KINDS = {number: kind for kind, numbers in CALLS.items() for number in numbers}

libc = ctypes.CDLL(None)
libc.ptrace.argtypes = [ctypes.c_long] * 4


def change_being_entered(thread):
    """Its kind, and a path to its descriptor."""
    info = ctypes.create_string_buffer(88)
    libc.ptrace(GET_SYSCALL_INFO, thread, len(info), ctypes.addressof(info))
    number, first, _, third = struct.unpack_from("4Q", info, 24)
    kind, path = KINDS.get(number), f"/proc/{thread}/fd/{first}"
    is_idle = (kind == "write" and not os.path.isfile(path)) or (
        kind == "open" and not third & os.O_CREAT
    )
    return (kind, path) if info.raw[0] == 1 and kind and not is_idle else None


def trace(command, on_change):
    """`on_change` may return an errno for the call to fail with."""
    pid = os.fork()
    if pid == 0:
        libc.ptrace(TRACE_ME, 0, 0, 0)
        os.execv(command[0], command)
    os.waitpid(pid, 0)
    libc.ptrace(SET_OPTIONS, pid, 0, MARK_SYSCALLS | TRACE_THREADS)
    libc.ptrace(SYSCALL, pid, 0, 0)
    failing = {}
    while True:
        thread, status = os.waitpid(-1, ALL_CHILDREN)
        if not os.WIFSTOPPED(status):
            if thread == pid:
                return os.waitstatus_to_exitcode(status) % 256
            continue
        stop = os.WSTOPSIG(status)
        if stop == signal.SIGTRAP | 0x80:
            if thread in failing:
                libc.ptrace(POKE_USER, thread, RESULT_REGISTER, -failing.pop(thread))
            elif (change := change_being_entered(thread)) and (error := on_change(pid, *change)):
                libc.ptrace(POKE_USER, thread, NUMBER_REGISTER, -1)
                failing[thread] = error
        ours = stop in (signal.SIGTRAP, signal.SIGTRAP | 0x80, signal.SIGSTOP)
        libc.ptrace(SYSCALL, thread, 0, 0 if ours else stop)


def strike(fault, remaining, command):
    def on_change(pid, kind, _):
        nonlocal remaining
        remaining -= 1
        if fault == "kill" and remaining == 0:
            os.kill(pid, signal.SIGKILL)
        elif fault == "EIO" and remaining == 0:
            return errno.EIO
        elif fault == "ENOSPC" and remaining <= 0 and kind != "remove":
            return errno.ENOSPC
        return None

    code = trace(command, on_change)
    return code if remaining <= 0 else NEVER_CAME


def cut_power(folder, command):
    disk = Disk(".", folder)

    def on_change(_, kind, path):
        disk.keep_what_a_cut_would_leave()
        if kind == "fsync":
            disk.sync(path)
        elif kind == "syncfs":
            disk.sync_all()

    code = trace(command, on_change)
    disk.keep_what_a_cut_would_leave(name="last")
    return code


if __name__ == "__main__":
    fault, argument, *command = sys.argv[1:]
    sys.exit(
        cut_power(argument, command) if fault == "power" else strike(fault, int(argument), command)
    )
