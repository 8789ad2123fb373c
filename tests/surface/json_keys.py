"""The keys of a JSON value as lines."""

import json

_KEYED_BY_DATA = (".data.before", ".data.after")  # `discover abi` lists the sections of its blobs there


def key_lines(name, value):
    value = json.loads(json.dumps(value))
    if isinstance(value, dict) and "schema" in value:
        yield f"{name} .schema: is {value['schema']}"
    yield from (f"{name} {path}: key" for path in _paths(value, ""))


def _paths(value, path):
    if isinstance(value, dict) and path not in _KEYED_BY_DATA:
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from _paths(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from _paths(item, f"{path}[]")
