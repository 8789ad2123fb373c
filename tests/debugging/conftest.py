from tests.cli.conftest import cli  # noqa: F401
from tests.device.fixtures import stand_in  # noqa: F401
