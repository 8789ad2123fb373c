from tests.inspection.support import run  # noqa: F401
