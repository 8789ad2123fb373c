from tests.views.support import run  # noqa: F401
