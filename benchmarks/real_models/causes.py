"""Why some cases do not match the CPU. The table shows a cause only beside a case that fails."""

# From "MODELS: FORMS: CHIPS" to the layer and the cause.
_CAUSES = {}


def cause_of(row):
    for cases, cause in _CAUSES.items():
        models, forms, chips = (part.split() for part in cases.split(":"))
        if row.model in models and row.form in forms and row.chip in chips:
            return cause
    return None
