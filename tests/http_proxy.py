"""A reverse proxy that rejects WebSockets, as many do: python http_proxy.py PORT UPSTREAM_URL"""

import sys
from http import HTTPStatus
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class ProxyHandler(BaseHTTPRequestHandler):
    def forward_request(self):
        if "Upgrade" in self.headers:
            self.send_error(HTTPStatus.FORBIDDEN)
            return
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        connection = HTTPConnection(urlsplit(sys.argv[2]).netloc)
        connection.request(self.command, self.path, body, dict(self.headers))
        response = connection.getresponse()
        self.send_response(response.status)
        self.end_headers()
        self.wfile.write(response.read())

    do_GET = do_POST = do_PUT = do_DELETE = forward_request


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), ProxyHandler).serve_forever()
