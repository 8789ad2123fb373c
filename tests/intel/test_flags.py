import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobkit._base.errors import InputError
from blobkit.intel.flags import format_build_flags, parse_build_flags


@pytest.mark.parametrize(
    ("flags", "config"),
    [
        ("", {}),
        (" --config ", {}),
        ('--config EXECUTION_MODE_HINT="ACCURACY"', {"EXECUTION_MODE_HINT": "ACCURACY"}),
        ('--config A="x=1 y=a,b"\n B=2 --config C=\'\' B="3"', {"A": "x=1 y=a,b", "B": "3", "C": ""}),
    ],
)
def test_parsing(flags, config):
    assert parse_build_flags(flags) == config


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ('A="1"', "cannot read"),
        ('--config A="1', "cannot read"),
        ("--config A", "cannot read"),
        ('--config A="1"B="2"', "cannot read"),
        ("--config --fast=1", "cannot read"),
        ('--inputs_precisions="0:FP16" --config A="1"', "--inputs_precisions.*not supported"),
    ],
)
def test_malformed_flags_are_refused(flags, message):
    with pytest.raises(InputError, match=message):
        parse_build_flags(flags)


@pytest.mark.parametrize("config", [{"A B": "1"}, {"A": 1}, {"A": '1" B="2'}, {"A": "--config"}, {"A": "\0"}])
def test_a_value_cannot_become_another_option(config):
    with pytest.raises(InputError):
        format_build_flags(config)


@given(st.dictionaries(st.text("AB_", min_size=1), st.text("a =,'-\\é")))
def test_formatting_then_parsing_is_the_identity(config):
    assert parse_build_flags(format_build_flags(config)) == config
