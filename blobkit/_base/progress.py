"""Progress messages: the library logs them, and the command line shows them on stderr."""

import logging

log = logging.getLogger("blobkit")
