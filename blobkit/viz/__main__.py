"""`python -m blobkit.viz BLOB [KERNEL]`."""

from __future__ import annotations

import click

from blobkit._base.errors import BlobkitError
from blobkit.viz import build_npunlock_graph, show


@click.command()
@click.argument("blob")
@click.argument("kernel", required=False)
@click.option("--title", help="The page's heading.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, a free one.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def main(blob: str, kernel: str | None, title: str | None, port: int, no_browser: bool) -> None:
    """Show a blob, and a kernel ELF beside it, until Ctrl-C."""
    try:
        graph = build_npunlock_graph(blob, kernel, title=title or blob)
        show(graph, port=port, open_browser=not no_browser)
    except BlobkitError as error:
        raise click.UsageError(str(error)) from None


if __name__ == "__main__":
    main()
