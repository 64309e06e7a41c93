"""The HTTP side: the API, git's smart protocol, and the other host that serves downloads."""

import base64
import json
import os
import re
import subprocess
import time
import traceback
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

from tests.support.github import actions, commits, graphql, issues, pulls, releases  # noqa: F401
from tests.support.github.description import check_request, check_response, completed, operation
from tests.support.github.faults import Request
from tests.support.github.routing import Call, Refusal, Reply, find_route


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):  # a client that gave up, or was killed
            super().handle()

    def _serve(self):
        hub = self.server.hub
        # actions/checkout leaves ".git" out of the address.
        url = urlsplit(re.sub(rf"^/{hub.repository}/", f"/{hub.repository}.git/", self.path))
        kind = "git" if url.path.startswith(f"/{hub.repository}.git/") else "api"
        kind = "download" if url.path.startswith("/_downloads/") else kind
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), kind)
        content = self._content()
        with hub.lock:
            hub.requests.append(request)
            striking = [fault for fault in hub.faults if fault.strikes(request)]
        time.sleep(hub.latency)
        if not striking:
            return self._send(request, self._answer(request, content))
        fault = striking[0]
        if fault.kind and fault.kind.endswith("-after"):
            self._answer(request, content)
        if fault.call:
            fault.call()
        if not fault.kind:
            return self._send(request, self._answer(request, content))
        if not fault.kind.startswith(("hang", "drop")):
            return self._send(request, fault.reply())
        self.close_connection = True
        if fault.kind.startswith("hang"):
            self.connection.settimeout(hub.longest_hang)
            with suppress(TimeoutError):
                self.connection.recv(1)  # returns when the client hangs up
        return None

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def _content(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length") or 0))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def _send(self, request, reply):
        request.status, body, headers = reply.status, reply.body, reply.headers
        if not isinstance(body, bytes):
            body = b"" if body is None else json.dumps(body).encode()
            headers = {"Content-Type": "application/json; charset=utf-8", **headers}
        self.send_response(reply.status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def _answer(self, request, content):
        try:
            return getattr(self, f"_{request.kind}")(self.server.hub, request, content)
        except Refusal as refusal:
            return refusal.reply
        except Exception:
            self.server.hub.violations.append(f"{request}\n{traceback.format_exc()}")
            return Reply(400, {"message": "This broke GitHub's API description or the stand-in."})

    def _login(self, hub):
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "basic":
            token = base64.b64decode(token).decode().partition(":")[2]
        return hub.login_of(token)

    def _api(self, hub, request, content):
        if not (login := self._login(hub)):
            raise Refusal(401, "Bad credentials")
        if request.path == "/graphql":
            request.body = json.loads(content)
            with hub.lock:
                return Reply(200, graphql.answer(hub, login, **request.body))
        assert self.headers.get("X-GitHub-Api-Version") == "2022-11-28", "no API version was sent"
        route, handler, values = find_route(request.method, request.path)
        if "{repo}" in route and "/".join(request.path.split("/")[2:4]) != hub.repository:
            raise Refusal(404, "Not Found")
        described = operation(route)
        assert request.query.keys() <= described.query_names, f"unknown query: {request.query}"
        request.body = content
        if described.request:
            request.body = json.loads(content or "null")
            check_request(described.request, request.body)
        with hub.lock:
            call = Call(hub.url + request.path, request.query, request.body, login)
            reply = handler(hub, call, *values)
        reply = reply if isinstance(reply, Reply) else Reply(200, reply)
        if reply.body is not None:
            reply.body = completed(described.response, reply.body)
            check_response(described.response, reply.body)
        return reply

    def _download(self, hub, request, _):
        assert "Authorization" not in self.headers, "a token was sent to the download host"
        return Reply(200, hub.downloads[request.path], {"Content-Type": "application/octet-stream"})

    def _git(self, hub, request, content):
        pushing, login = "git-receive-pack" in self.path, self._login(hub)
        if not login and (pushing or hub.private or "Authorization" in self.headers):
            return Reply(401, b"Bad credentials\n", {"WWW-Authenticate": 'Basic realm="GitHub"'})
        environment = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(hub.bare.path),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path.removeprefix(f"/{hub.repository}.git"),
            "QUERY_STRING": urlsplit(self.path).query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "CONTENT_LENGTH": str(len(content)),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "REMOTE_USER": login or "",
        }
        with hub.lock:
            output = subprocess.run(
                ["git", "http-backend"], input=content, env=environment, capture_output=True
            ).stdout
            if pushing and request.is_write:
                hub.sync()
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return Reply(int(headers.pop("Status", "200")[:3]), body, headers)
