import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blobkit import InputError, probes
from blobkit.probes.drawing import drawn
from blobkit.probes.guessing import Hints
from tests.probes.support import subject

DOMAINS = ["all", "finite", "normal", "0.1:4", "-4:4,nan", "0:", ":-1,finite", "1e-7:2,normal", "3:3"]


@settings(max_examples=60)
@given(st.data(), probes.dtypes("f16", "f32", "f64", "i8", "i32", "i64"), st.sampled_from(DOMAINS))
def test_values_stay_in_their_domain(data, dtype, text):
    domain = probes.Domain.of(text)
    values = data.draw(probes.arrays(dtype, probes.shapes(max_elements=50), text))
    with np.errstate(invalid="ignore"):
        wide = values.astype(np.float64)
    numbers = wide[~np.isnan(wide)]
    assert values.size <= 50
    assert ((domain.low <= numbers) & (numbers <= domain.high)).all()
    assert text in ("all", "normal", "-4:4,nan") or len(numbers) == values.size
    assert "finite" not in text or np.isfinite(numbers).all()
    if "normal" in text and values.dtype.kind == "f":
        assert (abs(numbers[numbers != 0]) >= np.finfo(values.dtype).tiny).all()
    assert probes.Domain.of(str(domain)) == domain


@given(st.data(), probes.shapes(max_elements=200), st.integers(1, 3))
def test_broadcast_shapes_reach_their_target(data, shape, count):
    assert np.broadcast_shapes(*data.draw(probes.broadcast_shapes(shape, count))) == shape


def test_a_default_campaign_reaches_the_corners():
    examples = [one for _, one in drawn(subject("lost_nan", max_elements=1 << 20), 0, 200, (1, 1))]
    arrays = [one.inputs[0] for one in examples]
    bits = {int(value) for array in arrays for value in array.ravel()[:500].view(np.uint16)}
    assert {array.ndim for array in arrays} == {1, 2, 3, 4, 5}
    assert {array.size % 8 for array in arrays} == set(range(8))
    assert max(array.size for array in arrays) > 490_000  # an FP16 input and output fill a tile's CMX
    assert {0x0000, 0x8000, 0x0001, 0x7BFF, 0xFBFF, 0x7C00, 0xFC00, 0x7E00} <= bits
    assert len({one.junk for one in examples}) > 3
    assert len({one.order_seed for one in examples}) > 10


@pytest.mark.parametrize("text", ["4:1", "wide", "a:b", "nan:1", ""])
def test_a_bad_domain_is_refused(text):
    with pytest.raises(InputError):
        probes.Domain.of(text)


def test_a_domain_must_hold_a_value_of_the_type():
    assert probes.Domain(0.2, math.inf).bounds("i8") == (1, 127)
    with pytest.raises(InputError, match="holds no finite i32"):
        subject("chunk_for_whole", domain="0.2:0.8")


@pytest.mark.parametrize(
    ("source", "signatures"),
    [
        ("const unsigned short *x = bk_data(a, 0); float *y = (float *)bk_data(a, 1);", ["u16:f32"]),
        (
            "half *a = bk_data(p, 0), *b = bk_data(p, 1); /* bk_data(p, 7) */ half *y = bk_data(p, 2);",
            ["f16,f16:f16"],
        ),
        (
            "x = ACT_ABI_INPUT_PTR32(const float, inv, 0u); y = ACT_ABI_OUTPUT_PTR32(float, inv, 1u);",
            ["f32:f32"],
        ),
        ("T *x = bk_data(a, 0); T *y = bk_data(a, 1);", []),
    ],
)
def test_types_are_read_from_the_source(source, signatures):
    hints = Hints(source)
    assert list(map(str, hints.signatures(hints.input_count))) == signatures
