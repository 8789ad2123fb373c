import http.client
import struct
from urllib.parse import urlsplit

import pytest

import blobkit as npu
from blobkit import samples, viz


def get(url):
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.hostname, address.port, timeout=10)
    connection.request("GET", address.path)
    response = connection.getresponse()
    return response.status, response.read().decode()


@pytest.fixture(scope="module")
def graph():
    return viz.build_npunlock_graph(samples.ABS_F16, npu.open(samples.ABS_F16).kernel_elf(), title="Abs")


def test_a_blobs_annotations_point_at_its_bytes(graph):
    invocations = [node for node in graph.nodes.values() if node.kind == "invocation"]
    assert len(invocations) == 4
    for field in (field for node in invocations for field in node.fields.values()):
        (span,) = field.spans
        if span.size == 4 and isinstance(field.value, int):
            assert (field.value,) == struct.unpack("<I", span.artifact.read(span.start, span.end))
    (link,) = (link for link in graph.links if link.kind == "identical_bytes")
    text, code = (graph.nodes[end].spans[0] for end in (link.source, link.target))
    assert text.artifact.read(text.start, text.end) == code.artifact.read(code.start, code.end)


def test_json_gives_the_same_graph(graph):
    assert viz.ArtifactGraph.loads(graph.dumps(include_data=True)).dumps() == graph.dumps()
    with pytest.raises(ValueError, match="left out"):
        viz.ArtifactGraph.loads(graph.dumps())
    with pytest.raises(ValueError, match="other bytes"):
        viz.ArtifactGraph.loads(graph.dumps(), artifact_data={"native": b"other"})


def test_show_serves_the_outline_and_the_blobs_page_only(graph, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    with viz.show(graph, block=False) as session:
        assert opened == [session.url] and session.url.startswith("http://127.0.0.1:")
        assert "invocation 3" in get(session.url)[1]
        assert get(session.url + "blob0.html") == (200, npu.open(samples.ABS_F16.read_bytes()).to_html())
        assert get(session.url[:-2] + "/")[0] == 404
    assert session.closed
    with pytest.raises(ConnectionError):
        get(session.url)


def test_own_annotations_are_shown_as_text():
    markup = "<script>alert(1)</script>"
    graph = viz.ArtifactGraph(markup)
    file = graph.artifact("file", data=bytes(range(32)), name=markup)
    head = graph.node("head", label=markup, spans=[viz.Span(file, 4, 8)], fields={markup: markup})
    graph.link(graph.node("tail", kind=markup, description=markup, parent=head), head, markup)
    with viz.show(graph, block=False, open_browser=False) as session:
        page = get(session.url)[1]
    assert "<script" not in page and "00000004  04 05 06 07" in page

    with pytest.raises(ValueError, match="cannot go there"):
        graph.contain("tail", "head")
    graph.node("beyond", spans=[viz.Span(file, 0, 33)])
    with pytest.raises(ValueError, match="beyond"):
        viz.show(graph)
