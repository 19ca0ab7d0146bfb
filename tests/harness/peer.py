"""The far ends of connections: `Peer` runs by itself, and `Listener` is played step by step."""

import ctypes
import socket
import ssl
import struct

from .paths import FIXTURES
from .process import PATIENCE

SO_ATTACH_FILTER = 26
SO_DETACH_FILTER = 27
BPF_RET_K = 0x06


class Endpoint:
    """An address to dial. As a string it is a curfew destination."""

    def __init__(self, host, port):
        self.host = host
        self.port = port

    def __str__(self):
        host = self.host.removeprefix("::ffff:")
        return f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"


class Peer(Endpoint):
    """The `peer` fixture in one of its modes (see tests/fixtures/README.md)."""

    def __init__(self, sandbox, mode, pause_us=0, host="127.0.0.1", port=0, cgroup="peers"):
        self.process = sandbox.spawn(FIXTURES / "peer", host, port, mode, pause_us, cgroup=cgroup)
        ready = self.process.stdout.next("the peer to start")
        super().__init__(host, int(ready.removeprefix("ready ")))

    def wait_deaf(self, connections):
        """Wait until a `hole` drops the packets of that many more connections."""
        for _ in range(connections):
            self.process.stdout.next("the hole to go deaf")


class _Droppable:
    """A socket that can stop hearing the network."""

    def drop_packets(self):
        drop_all = ctypes.create_string_buffer(struct.pack("HBBI", BPF_RET_K, 0, 0, 0))
        program = struct.pack("HP", 1, ctypes.addressof(drop_all))
        self.sock.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, program)

    def pass_packets(self):
        self.sock.setsockopt(socket.SOL_SOCKET, SO_DETACH_FILTER, 0)


class Connection(_Droppable):
    """The harness's end of a connection. It is silent until told to send."""

    def __init__(self, sock):
        self.sock = sock
        self.client_address = Endpoint(*sock.getpeername()[:2])
        sock.settimeout(PATIENCE)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def close(self):
        self.sock.close()

    def send(self, data):
        self.sock.sendall(data)

    def receive(self, count):
        data = bytearray()
        while len(data) < count:
            chunk = self.sock.recv(count - len(data))
            if not chunk:
                raise EOFError(f"the client closed after {len(data)} of {count} bytes")
            data += chunk
        return bytes(data)

    def receive_until(self, ending):
        data = b""
        while not data.endswith(ending):
            data += self.receive(1)
        return data

    def acknowledge(self):
        """Send any delayed ACK now."""
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def start_tls(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(FIXTURES / "tls.pem")
        self.sock = context.wrap_socket(self.sock, server_side=True)

    def abandon(self):
        """Close with a reset."""
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()


class Listener(Endpoint, _Droppable):
    """A server in the harness's own process. `host` may be IPv4, IPv6 or v4-mapped."""

    def __init__(self, sandbox, host="127.0.0.1", port=0, protocol=0):
        self._sandbox = sandbox
        bound = host.removeprefix("::ffff:")
        family = socket.AF_INET6 if ":" in bound else socket.AF_INET
        self.sock = sandbox.socket(family, protocol=protocol)
        self.sock.settimeout(PATIENCE)
        self.sock.bind((bound, port))
        self.sock.listen(socket.SOMAXCONN)
        super().__init__(host, self.sock.getsockname()[1])

    def accept(self):
        return self._sandbox.own(Connection(self.sock.accept()[0]))

    def connect(self, client):
        """Have `client` connect, and return this end."""
        client.connect(self)
        return self.accept()
