import pytest


@pytest.fixture(params=["builtin", "offline"])
def compiler(request):
    if request.param == "offline":
        request.getfixturevalue("offline")
    return request.param
