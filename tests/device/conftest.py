from tests.device.fixtures import any_npu, cli, real_npu, stand_in  # noqa: F401
