"""Why some cases do not match the CPU. The table shows a cause only beside a case that fails."""

# From "MODELS: FORMS: CHIPS" to the layer and the cause.
_CAUSES = {
    "dinov2: w8 w4 int8: 3720 4000": (
        "The patch embedding, a 14x14 convolution. Intel's compiler makes it one on 592 channels, but still "
        "marks it as a first layer with 3 of 16. What the chip does with [such a record]"
        "(evidence.md#faults-in-intels-blobs) is not known, so the emulator refuses it."
    ),
    "detector: int8: 3720 4000 5010": (
        "The output `scores`; `boxes` match. No one layer is known to be wrong. With these random weights "
        "the scores magnify every value that a quantiser rounds the other way: the CPU agrees with itself "
        "only to 0.958 when the image is rounded to FP16 first."
    ),
}


def cause_of(row):
    for cases, cause in _CAUSES.items():
        models, forms, chips = (part.split() for part in cases.split(":"))
        if row.model in models and row.form in forms and row.chip in chips:
            return cause
    return None
