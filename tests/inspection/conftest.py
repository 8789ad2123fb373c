from tests.device.fixtures import cli  # noqa: F401
from tests.inspection.support import run  # noqa: F401
