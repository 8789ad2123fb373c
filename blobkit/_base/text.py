"""Making text from blobs and users safe to show."""


def printable(text: str, keep: str = "") -> str:
    """`text` with control characters other than `keep` spelled out, so none can drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)
