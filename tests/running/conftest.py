from tests.device.fixtures import any_npu, cli, few_forms, real_npu, stand_in  # noqa: F401
