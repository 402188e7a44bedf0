"""Identity-Aware Proxy's relay: a WebSocket that carries a TCP stream to a VM's port."""

import base64
import contextlib
import hashlib
import select
import ssl
import struct
import subprocess
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

from .google import serve_on
from .network import IAP_HOST

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
CONNECTED, DATA, ACK = 1, 4, 7
BINARY, CLOSE = 2, 8


class Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    rbufsize = 0

    def do_GET(self):
        self.close_connection = True
        query = dict(parse_qsl(urlsplit(self.path).query))
        google = self.server.google
        if query["instance"] not in google.vms:
            return self.send_error(404)
        self.server.tunnels.append(query["instance"])
        digest = hashlib.sha1(
            (self.headers["Sec-WebSocket-Key"] + WEBSOCKET_GUID).encode()
        ).digest()
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(digest).decode())
        self.send_header("Sec-WebSocket-Protocol", self.headers["Sec-WebSocket-Protocol"])
        self.end_headers()
        with google.network.socket() as vm, contextlib.suppress(OSError, EOFError):
            vm.connect((google.vms[query["instance"]].address, int(query["port"])))
            self.send(struct.pack(">HI3s", CONNECTED, 3, b"sid"))
            self.relay(vm)
            self.send(struct.pack(">H", 1000), CLOSE)
        return None

    def relay(self, vm):
        received = 0
        while True:
            client = self.connection
            if not client.pending() and vm in select.select([vm, client], [], [])[0]:
                if not (chunk := vm.recv(16384)):
                    return
                self.send(struct.pack(">HI", DATA, len(chunk)) + chunk)
                continue
            opcode, message = self.receive()
            if opcode == CLOSE:
                return
            if message.startswith(struct.pack(">H", DATA)):
                vm.sendall(message[6:])
                received += len(message) - 6
                self.send(struct.pack(">HQ", ACK, received))

    def send(self, message, opcode=BINARY):
        size = len(message)
        length = bytes([size]) if size < 126 else struct.pack(">BH", 126, size)
        self.connection.sendall(bytes([0x80 | opcode]) + length + message)

    def read(self, size):
        data = b""
        while len(data) < size:
            if not (more := self.connection.recv(size - len(data))):
                raise EOFError
            data += more
        return data

    def receive(self):
        first, second = self.read(2)
        size = second & 0x7F
        if size >= 126:
            size = int.from_bytes(self.read(2 if size == 126 else 8))
        mask = int.from_bytes((self.read(4) * (size // 4 + 1))[:size])
        return first & 0xF, (int.from_bytes(self.read(size)) ^ mask).to_bytes(size)

    def log_message(self, *_):
        pass


def start_relay(google):
    """Returns the certificate that gcloud must trust, and a growing list of the VMs asked for."""
    key, certificate = google.network.folder / "iap.key", google.network.folder / "iap.pem"
    subject = ["-subj", f"/CN={IAP_HOST}", "-addext", f"subjectAltName=DNS:{IAP_HOST}"]
    new_key = ["-newkey", "rsa:2048", "-nodes", "-keyout", key]
    subprocess.run(
        ["openssl", "req", "-x509", *new_key, *subject, "-out", certificate],
        check=True,
        capture_output=True,
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    listener = context.wrap_socket(google.network.listen(443), server_side=True)
    tunnels = []
    google.servers.append(serve_on(listener, Relay, google=google, tunnels=tunnels))
    return certificate, tunnels
