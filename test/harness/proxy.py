"""A TCP relay that can cut its connections, or sit on their requests and deliver them late."""

import contextlib
import socket
import threading
import time

from .process import free_port


class Link:
    def __init__(self, client, server, traps):
        self.client, self.server, self.traps, self.muted = client, server, traps, False
        self.flowing = threading.Event()
        self.flowing.set()
        threading.Thread(target=self._requests, daemon=True).start()
        threading.Thread(target=self._answers, daemon=True).start()

    def _requests(self):
        with contextlib.suppress(OSError):
            while data := self.client.recv(1 << 16):
                self.flowing.wait()
                if any(trap.springs(self, data) for trap in list(self.traps)):
                    break
                self.server.sendall(data)
        time.sleep(0.5)  # a broker drops what it has not read when its peer leaves
        self.cut()
        self.client.close()
        self.server.close()

    def _answers(self):
        with contextlib.suppress(OSError):
            while data := self.server.recv(1 << 16):
                if not self.muted:
                    self.client.sendall(data)
        if self.flowing.is_set():
            self.cut()

    def cut(self):
        for end in (self.client, self.server):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Trap:
    """Takes the first request that matches. Its strike may deliver that, but no answer comes back."""

    def __init__(self, matches, strike):
        self.matches, self.strike, self.armed, self.over = matches, strike, threading.Lock(), threading.Event()

    def springs(self, link, request):
        if not self.matches(request) or not self.armed.acquire(blocking=False):
            return False
        link.muted = True
        self.strike(lambda: link.server.sendall(request))
        self.over.set()
        return True


class Proxy:
    def __init__(self, target_port):
        self.port, self.target_port, self.links, self.traps = free_port(), target_port, [], []
        self.listener = socket.create_server(("127.0.0.1", self.port))
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while True:
            client, _ = self.listener.accept()
            try:
                server = socket.create_connection(("127.0.0.1", self.target_port))
            except OSError:
                client.close()
                continue
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.links = [link for link in self.links if link.client.fileno() >= 0] + [Link(client, server, self.traps)]

    def cut(self):
        for link in self.links:
            link.cut()

    @contextlib.contextmanager
    def trap(self, matches, strike):
        self.traps.append(trap := Trap(matches, strike))
        yield
        assert trap.over.wait(90), "the trap did not spring"
        self.traps.remove(trap)

    @contextlib.contextmanager
    def holding(self):
        """Connections that are open now deliver nothing until the end. New ones pass."""
        held = self.links
        for link in held:
            link.flowing.clear()
        yield
        for link in held:
            link.flowing.set()
