"""The real gcloud without its start-up: a server that has imported it forks for each command.

Both halves run under gcloud's own Python. The fork takes over its client's arguments, variables,
folder, streams and namespaces, and dies with it.
"""

import _socket
import marshal
import os
import sys

STREAMS = (0, 1, 2)


def ask(address, arguments):
    line = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    line.connect(address)
    fds = [*STREAMS, *(os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for kind in ("net", "mnt"))]
    packed = b"".join(fd.to_bytes(4, sys.byteorder) for fd in fds)
    request = marshal.dumps((arguments, dict(os.environ), os.getcwd()))
    line.sendmsg([request], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, packed)])
    os._exit((line.recv(1) or b"\xff")[0])


def become_client(line):
    import ctypes
    import signal
    import socket
    import threading

    request, fds, _, _ = socket.recv_fds(line, 1 << 20, 5)
    sys.argv[1:], variables, folder = marshal.loads(request)
    for namespace in fds[len(STREAMS) :]:
        assert ctypes.CDLL(None).setns(namespace, 0) == 0
    for stream in STREAMS:
        os.dup2(fds[stream], stream)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)

    def die_with_client():
        line.recv(1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=die_with_client, daemon=True).start()


def run(line, lessons):
    import traceback

    from googlecloudsdk import gcloud_main

    known = set(sys.modules)
    become_client(line)
    try:
        code = gcloud_main.main() or 0
    except SystemExit as exit:
        code = exit.code or 0
    except BaseException:
        traceback.print_exc()
        code = 1
    sys.stdout.flush()
    sys.stderr.flush()
    lessons.send(marshal.dumps([name for name in sys.modules if name not in known][:2000]))
    line.send(bytes([code]))
    os._exit(0)


def serve(address, library):
    import contextlib
    import gc
    import importlib
    import select
    import signal
    import socket

    sys.path[:0] = [f"{library}/third_party", library]
    importlib.import_module("googlecloudsdk.gcloud_main")
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.disable()
    learned, lessons = socket.socketpair(type=socket.SOCK_DGRAM)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(address)
        listener.listen(64)
        print(flush=True)
        while sys.stdin not in (ready := select.select([sys.stdin, listener, learned], [], [])[0]):
            if learned in ready:
                for name in marshal.loads(learned.recv(1 << 20)):
                    # Commands are loaded from their files, under names that cannot be imported.
                    with contextlib.suppress(Exception):
                        importlib.import_module(name)
                continue
            with listener.accept()[0] as line:
                if os.fork() == 0:
                    run(line, lessons)


if sys.argv[1] == "serve":
    serve(*sys.argv[2:])
else:
    ask(sys.argv[1], sys.argv[2:])
