"""A TCP proxy on loopback that counts what it carries, and can fail as a network does."""

import select
import socket
import threading
from contextlib import suppress


class Network:
    def __init__(self, target_port):
        self.connections = self.bytes_up = 0
        self.is_down = False  # It refuses new connections.
        self.cut_after_bytes = None  # in both directions together, once
        self._target, self._open, self._silent = target_port, [], set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        for end in self._open:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def go_silent(self):
        """The open connections lose all that is sent, and neither end is told."""
        self._silent.update(self._open)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while near := self._listener.accept()[0]:
                if self.is_down:
                    near.close()
                    continue
                far = socket.create_connection(("127.0.0.1", self._target))
                for end in (near, far):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.connections += 1
                self._open += [near, far]
                threading.Thread(target=self._carry, args=[near, far], daemon=True).start()

    def _carry(self, near, far):
        with near, far, suppress(OSError):
            while True:
                for end in select.select([near, far], [], [])[0]:
                    if not (content := end.recv(1 << 16)):
                        return
                    self.bytes_up += len(content) if end is near else 0
                    if self.cut_after_bytes is not None:
                        self.cut_after_bytes -= len(content)
                        if self.cut_after_bytes < 0:
                            self.cut_after_bytes = None
                            return
                    if end not in self._silent:
                        (far if end is near else near).sendall(content)
