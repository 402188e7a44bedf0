"""A ProxyCommand that breaks one connection: cutting_proxy.py ADDRESS PORT FOLDER.

FOLDER/cut holds a count of relayed pieces, and is used up by the first connection that sees it.
At that count the connection is dropped, after killing the process in FOLDER/victim if there is one.
FOLDER/count has the count so far.
"""

import os
import select
import signal
import socket
import sys
from pathlib import Path

folder = Path(sys.argv[3])
cut = folder / "cut"
limit = int(cut.read_text()) if cut.exists() else sys.maxsize
cut.unlink(missing_ok=True)
server = socket.create_connection((sys.argv[1], int(sys.argv[2])))
server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
count = 0
while count < limit:
    from_server = server in select.select([0, server], [], [])[0]
    piece = server.recv(1 << 16) if from_server else os.read(0, 1 << 16)
    if not piece:
        break
    if from_server:
        sys.stdout.buffer.write(piece)
        sys.stdout.buffer.flush()
    else:
        server.sendall(piece)
    count += 1
    (folder / "count").write_text(str(count))
else:
    (folder / "was-cut").touch()
    if (folder / "victim").exists():
        os.kill(int((folder / "victim").read_text()), signal.SIGKILL)
