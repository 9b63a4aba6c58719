"""Text for the API reference, derived from the OpenAPI document."""

import json
import re
from collections import defaultdict
from typing import Any

from markupsafe import Markup, escape

type Schema = dict[str, Any]

_EXAMPLE_PATH_VALUES = {"identity": "000000", "spectrum": "nir", "index": "0", "layer": "masks", "annotation": "masks"}
# What follows the path in a route's example, by operation id.
_EXAMPLE_QUERIES = {
    "create_dataset": "?name=door",
    "create_upload": "?kind=heads&name=scans.zip",
    "list_identities": "?search=00&limit=50",
    "list_errors": "?offset=0&limit=1000",
    "get_visualization": "?size=256",
}
_EXAMPLE_OPTIONS = {"create_upload": "-X POST -T scans.zip", "get_archive": "| tar -x"}


def group_routes(openapi: Schema) -> dict[str, list[tuple[str, str, Schema]]]:
    """Return (method, path, operation) for each route, by tag."""
    routes_by_tag = defaultdict(list)
    for path, operations in openapi["paths"].items():
        for method, operation in operations.items():
            routes_by_tag[operation["tags"][0]].append((method, path, operation))
    return dict(routes_by_tag)


def build_example(method: str, path: str, operation: Schema) -> str:
    """Return a shell command that calls the route through the page's `api` function."""
    operation_id = operation["operationId"]
    path = path.format(id="$UPLOAD" if path.startswith("/uploads") else "$DATASET", **_EXAMPLE_PATH_VALUES)
    if operation_id in _EXAMPLE_OPTIONS:
        options = _EXAMPLE_OPTIONS[operation_id]
    elif "requestBody" in operation:
        options = f"-d '{json.dumps(operation['requestBody']['content']['application/json']['example'])}'"
    elif method != "get":
        options = f"-X {method.upper()}"
    else:
        options = "-o image.png" if "image/png" in operation["responses"]["200"]["content"] else ""
    return f'api "{path}{_EXAMPLE_QUERIES.get(operation_id, "")}" {options}'.rstrip()


def get_model_name(schema: Schema) -> str:
    """Return the name of the model that `schema` or its items reference, or "" if there is none."""
    return schema.get("items", schema).get("$ref", "").rpartition("/")[2]


def describe_schema(schema: Schema) -> str:
    """Return the type, the allowed values and the default, with literals in backticks."""
    if "anyOf" in schema:
        text = " or ".join(map(describe_schema, schema["anyOf"]))
    elif "enum" in schema:
        text = ", ".join(f"`{value}`" for value in schema["enum"])
    elif schema["type"] == "array":
        text = f"list of {describe_schema(schema['items'])}"
    elif "minimum" in schema:
        text = f"{schema['type']}, {schema['minimum']:,.0f} to {schema['maximum']:,.0f}"
    elif "maxLength" in schema:
        text = f"string, at most {schema['maxLength']} characters"
    else:
        text = schema["type"]
    has_default = schema.get("default") not in (None, "", [])
    return f"{text}; default `{json.dumps(schema['default'])}`" if has_default else text


def format_code_spans(text: str) -> Markup:
    """Escape `text`, and convert its backtick spans to <code> elements."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", escape(text)))
