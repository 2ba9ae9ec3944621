"""Checks the stand-in's traffic against GitHub's published OpenAPI description.

github_description.json is the part of it that devorch uses, without its prose. After a change of
routes, make it again from `generated/api.github.com.json` of the npm package @octokit/openapi:

    python -m tests.support.github_description FILE
"""

import functools
import json
import re
import sys
from pathlib import Path

import jsonschema_rs

VERSION = "2022-11-28"
EXTRACT = Path(__file__).with_suffix(".json")
BLANKS = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}


@functools.cache
def _extract():
    return json.loads(EXTRACT.read_text())


@functools.cache
def _validator(name, part):
    schema = _extract()["operations"][name][part]
    return jsonschema_rs.Draft7Validator({"allOf": [schema], "schemas": _extract()["schemas"]})


def _find(method, path, names):
    """Return the operation for a path. `/issues/comments` wins over `/issues/{number}`."""

    def pattern(name):
        return re.sub(r"\{\w+\}", "[^/]+", name.replace("{branch}", ".+"))

    found = [name for name in names if re.fullmatch(pattern(name), f"{method} {path}")]
    return min(found, key=lambda name: name.count("{"), default=None)


class Operation:
    """One request and its reply. What differs from the description is added to `faults`."""

    def __init__(self, method, path, faults):
        self.name, self.faults = _find(method, path, _extract()["operations"]), faults
        self.facts = _extract()["operations"].get(self.name)
        if not self.facts and path != "/api/graphql":
            faults.append(f"{method} {path} is not in {EXTRACT.name}")

    def check_request(self, query, body):
        if self.facts:
            for name, value in query.items():
                allowed = self.facts["query"].get(name, ())
                if allowed is not None and value not in allowed:
                    self.faults.append(f"{self.name} takes no {name}={value}")
            self._check("body", body)

    def reply(self, result):
        """Return the status and the body, with a blank for each required field that it lacks."""
        if not self.facts:
            return 200, result
        self._check("reply", whole := _filled(result, self.facts["reply"]))
        return self.facts["status"], whole

    def _check(self, part, value):
        for error in _validator(self.name, part).iter_errors(value):
            self.faults.append(f"{self.name}, {part} {error.instance_path}: {error.message[-300:]}")


def _resolved(schema):
    while "$ref" in schema:
        schema = _extract()["schemas"][schema["$ref"].rpartition("/")[2]]
    return schema


def _filled(value, schema):
    """Add blanks for the required fields. `...` stands for a value that is missing."""
    schema = _resolved(schema)
    if choices := [*map(_resolved, schema.get("anyOf", []))]:
        kind = value.get("type") if isinstance(value, dict) else None
        named = [
            c for c in choices if kind in c.get("properties", {}).get("type", {}).get("enum", [])
        ]
        objects = [c for c in choices if isinstance(value, dict) and "properties" in c]
        return _filled(value, [*named, *objects, *choices][0])
    kinds = schema.get("type", ["object"])
    if value is ...:
        if "null" in kinds:
            return None
        value = schema["enum"][0] if "enum" in schema else BLANKS.get(kinds[0], {})
    if isinstance(value, list):
        return [_filled(item, schema.get("items", {})) for item in value]
    if isinstance(value, dict):
        whole, fields = (
            dict.fromkeys(schema.get("required", []), ...) | value,
            schema.get("properties", {}),
        )
        return {name: _filled(each, fields.get(name, {})) for name, each in whole.items()}
    return value


class _Extractor:
    """Turns OpenAPI's schemas into JSON Schema that allows no field but those described."""

    def __init__(self, description):
        self.components, self.schemas = description["components"], {}

    def part(self, node):
        _, _, kind, name = node["$ref"].split("/") if "$ref" in node else (0, 0, 0, 0)
        return self.components[kind][name] if kind else node

    def schema(self, node):
        if "$ref" in node:
            name = node["$ref"].rpartition("/")[2]
            if name not in self.schemas:
                self.schemas[name] = {}
                self.schemas[name] = self.schema(self.part(node))
            return {"$ref": f"#/schemas/{name}"}
        if parts := [self.part(each) for each in node.get("allOf", [])]:
            fields = {name: field for part in parts for name, field in part["properties"].items()}
            required = [name for part in parts for name in part.get("required", [])]
            return self.schema({"type": "object", "properties": fields, "required": required})
        nothing = [{"type": ["null"]}] if node.get("nullable") else []
        if choices := node.get("oneOf") or node.get("anyOf"):
            return {"anyOf": [*nothing, *map(self.schema, choices)]}
        found = {name: node[name] for name in ("required", "maxLength") if name in node}
        if "type" in node:
            found["type"] = [node["type"], *["null"] * len(nothing)]
        if "enum" in node:
            found["enum"] = [*node["enum"], *[None] * len(nothing)]
        if "items" in node:
            found["items"] = self.schema(node["items"])
        if fields := node.get("properties"):
            found["properties"] = {name: self.schema(field) for name, field in fields.items()}
            found["additionalProperties"] = bool(node.get("additionalProperties"))
        return found

    def operation(self, node):
        def json_of(part):
            content = self.part(part).get("content", {})
            return self.schema(content["application/json"]["schema"]) if content else {}

        status = min(node["responses"])
        parameters = map(self.part, node.get("parameters", []))
        return {
            "query": {p["name"]: p["schema"].get("enum") for p in parameters if p["in"] == "query"},
            "body": json_of(node.get("requestBody", {})),
            "status": int(status),
            "reply": json_of(node["responses"][status]),
        }


def main(source):
    from tests.support.github import ROUTES

    description = json.loads(Path(source).read_text())
    every = {
        f"{method.upper()} {path}": operation
        for path, methods in description["paths"].items()
        for method, operation in methods.items()
    }
    routes = [*ROUTES, "GET /installation", "POST /app/installations/*/access_tokens"]
    extractor, operations = _Extractor(description), {}
    for method, _, path in (route.replace("*", "1").partition(" ") for route in routes):
        if name := _find(method, f"/repos/a/b{path}", every) or _find(method, path, every):
            operations[name] = extractor.operation(every[name])
    credit = (
        "From github/rest-api-description, by way of @octokit/openapi "
        f"{description['info']['version']}. Copyright GitHub, under the MIT licence."
    )
    lines = [f'"source": {json.dumps(credit)}']
    for heading, entries in {"operations": operations, "schemas": extractor.schemas}.items():
        rows = (f"{json.dumps(name)}: {json.dumps(entries[name])}" for name in sorted(entries))
        lines.append(f'"{heading}": {{\n' + ",\n".join(rows) + "\n}")
    EXTRACT.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(sys.argv[1])
