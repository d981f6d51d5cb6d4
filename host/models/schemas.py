"""Tool schemas in the small part of JSON Schema that Gemini, and gateways to it, take.

The model is told less than the whole schema. The tool still checks its arguments against all of it.
"""

from typing import Any, cast

Schema = dict[str, Any]

MOST_REFERENCES = 3
"""Along one path, since a schema may refer to itself."""
_KEPT = ("description", "minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength", "pattern")


def plain_schema(root: Schema) -> Schema:
    def plain(given: object, references: int) -> Schema:
        schema = _table(given)
        if isinstance(pointer := schema.get("$ref"), str):
            target = _pointed_at(root, pointer) if references < MOST_REFERENCES else {"type": "object"}
            return plain(target | _without(schema, "$ref"), references + 1)
        kept = {key: schema[key] for key in _KEPT if key in schema}
        if choices := _choices(schema):
            found = [plain(each, references) for each in choices if _table(each).get("type") != "null"]
            return (found[0] if len(found) == 1 else {"anyOf": found} if found else {}) | kept
        values = [schema["const"]] if "const" in schema else schema.get("enum")
        if values and all(isinstance(value, str) for value in values):
            kept |= {"type": "string", "enum": values}
        if kind := schema.get("type"):
            kept["type"] = kind
        if kind == "array":
            kept["items"] = plain(schema.get("items"), references) or {"type": "string"}
        if "properties" in schema:
            properties = _table(schema["properties"])
            kept["properties"] = {name: plain(each, references) for name, each in properties.items()}
            if required := [name for name in properties if name in _list(schema.get("required"))]:
                kept["required"] = required
        return kept

    return plain(root, 0)


def _choices(schema: Schema) -> list[Any]:
    if kinds := _list(schema.get("type")):
        return [_without(schema, "description") | {"type": kind} for kind in kinds]
    if "properties" in schema:
        return []
    return _list(schema.get("anyOf") or schema.get("oneOf")) or _list(schema.get("allOf"))[:1]


def _pointed_at(root: Schema, pointer: str) -> Schema:
    for step in pointer.split("/")[1:]:
        root = _table(root.get(step))
    return root


def _without(schema: Schema, unwanted: str) -> Schema:
    return {key: value for key, value in schema.items() if key != unwanted}


def _table(value: object) -> Schema:
    return cast(Schema, value) if isinstance(value, dict) else {}


def _list(value: object) -> list[Any]:
    return cast(list[Any], value) if isinstance(value, list) else []
