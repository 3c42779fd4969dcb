"""A subscriber, which reads with the CloudEvents SDK."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cloudevents.core.bindings.http import HTTPMessage, from_http_event

from .process import free_port


class Endpoint:
    """answer gives the status for an event. taken has those that were answered with 200."""

    def __init__(self):
        self.calls, self.taken, self.answer = [], [], lambda event: 200
        endpoint = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                event = from_http_event(HTTPMessage(dict(self.headers), body))
                endpoint.authorization = self.headers.get("Authorization")
                endpoint.calls.append(event)
                if (status := endpoint.answer(event)) == 200:
                    endpoint.taken.append(event)
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", free_port()), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}/hook"
        threading.Thread(target=self.server.serve_forever, args=[0.05], daemon=True).start()

    def ids(self):
        return [event.get_id() for event in self.taken]

    def close(self):
        self.server.shutdown()
        self.server.server_close()
