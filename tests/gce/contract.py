"""Checks requests and replies against Google's published discovery document for Compute Engine."""

import json
import re
import sysconfig
from pathlib import Path
from typing import Any

Json = dict[str, Any]

PACKAGES = Path(sysconfig.get_paths()["purelib"])
DOCUMENT = json.loads((PACKAGES / "googleapiclient/discovery_cache/documents/compute.v1.json").read_text())
TYPES = {"string": str, "integer": int, "boolean": bool, "array": list, "object": dict}


class BreachError(Exception):
    pass


def require(holds: object, what: str) -> None:
    if not holds:
        raise BreachError(what)


def method_of(verb: str, path: str, query: dict[str, str]) -> Json:
    """The documented method that a request is for, if its parameters are that method's."""
    methods = (it for resource in DOCUMENT["resources"].values() for it in resource["methods"].values())
    parts = path.removeprefix(DOCUMENT["basePath"]).split("/")
    for method in methods:
        wanted = method["path"].split("/")
        pairs = list(zip(wanted, parts, strict=False))
        if method["httpMethod"] != verb or len(wanted) != len(parts) or any(a != b and a[0] != "{" for a, b in pairs):
            continue
        known = DOCUMENT["parameters"] | method["parameters"]
        for name, value in ({a.strip("{}"): b for a, b in pairs if a[0] == "{"} | query).items():
            require(name in known and re.fullmatch(known[name].get("pattern", ".+"), value), f"{name}={value}")
        for field in filter(None, query.get("fields", "").split(",")):
            schema = method["response"]
            for name in field.split("/"):
                schema = DOCUMENT["schemas"][schema["$ref"]]["properties"].get(name)
                require(schema, f"there is no field {field}")
        return method
    raise BreachError(f"there is no method {verb} {path}")


def check(value: Any, schema: Json, where: str) -> None:
    schema = DOCUMENT["schemas"].get(schema.get("$ref"), schema)
    require(isinstance(value, TYPES[schema["type"]]), f"{where} is not of type {schema['type']}")
    require(value in schema.get("enum", [value]), f"{where} cannot be {value}")
    if isinstance(value, list):
        for item in value:
            check(item, schema["items"], f"{where}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            field = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
            require(field, f"there is no field {where}.{key}")
            check(item, field, f"{where}.{key}")
