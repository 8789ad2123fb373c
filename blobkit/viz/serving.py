"""Showing an ArtifactGraph in a browser, from a server that only this machine can reach."""

from __future__ import annotations

import secrets
import sys
import threading
import webbrowser
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from blobkit._base.errors import InputError
from blobkit.blob import open as open_blob
from blobkit.viz.artifact_graph import ArtifactGraph
from blobkit.viz.blobs import BLOB_MEDIA_TYPE
from blobkit.viz.outline import render_outline

_LOOPBACK = "127.0.0.1"
_POLL_SECONDS = 0.1  # Windows delivers Ctrl-C only between waits


class ViewerSession:
    """Serves the graph as it is now, at `url`, until `close`."""

    def __init__(self, graph: ArtifactGraph, *, port: int = 0) -> None:
        graph.validate()
        root = f"/{secrets.token_hex(16)}/"  # other users of this machine cannot guess it
        pages = {root + name: page.encode(errors="replace") for name, page in _pages(graph).items()}

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                if self.path not in pages:
                    self.send_error(HTTPStatus.NOT_FOUND)
                    return
                self.send_response(HTTPStatus.OK)
                self.send_header("Content-Type", "text/html; charset=utf-8")
                self.send_header("Content-Length", str(len(pages[self.path])))
                self.end_headers()
                with suppress(ConnectionError):
                    self.wfile.write(pages[self.path])

            def log_message(self, format: str, *arguments: object) -> None:
                """Requests are not worth a line on the terminal."""

        try:
            self._server = ThreadingHTTPServer((_LOOPBACK, port), Handler)
        except (OSError, OverflowError) as error:
            raise InputError(f"cannot listen on port {port}: {error}", "Leave the port out.") from None
        self.url = f"http://{_LOOPBACK}:{self._server.server_port}{root}"
        self.closed = False
        self._thread = threading.Thread(target=self._server.serve_forever, args=(_POLL_SECONDS,), daemon=True)
        self._thread.start()

    def wait(self) -> None:
        """Until another thread closes it, or Ctrl-C."""
        while self._thread.is_alive():
            self._thread.join(_POLL_SECONDS)

    def close(self) -> None:
        self.closed = True
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self) -> ViewerSession:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _pages(graph: ArtifactGraph) -> dict[str, str]:
    """The outline, and `blobkit view`'s page for each blob."""
    blobs = [artifact for artifact in graph.artifacts.values() if artifact.media_type == BLOB_MEDIA_TYPE]
    viewers = {artifact.id: f"blob{number}.html" for number, artifact in enumerate(blobs)}
    pages = {viewers[artifact.id]: open_blob(artifact.read()).to_html() for artifact in blobs}
    return {"": render_outline(graph, viewers), **pages}


def show(
    graph: ArtifactGraph, *, block: bool = True, open_browser: bool = True, port: int = 0
) -> ViewerSession:
    """With `block`, it prints the address and serves until Ctrl-C. Otherwise, close the session."""
    session = ViewerSession(graph, port=port)
    if open_browser:
        webbrowser.open(session.url)
    if block:
        print(f"Showing {session.url} until Ctrl-C", file=sys.stderr)
        with session, suppress(KeyboardInterrupt):
            session.wait()
    return session
