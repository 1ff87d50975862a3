"""The changes to an OpenAPI document that would refuse a request which it once allowed."""

import math

LOWER = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
UPPER = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")


def breaks(then, now):
    old_paths, new_paths = _resolved(then["paths"], then), _resolved(now["paths"], now)
    for path, methods in old_paths.items():
        for method, old in methods.items():
            route = f"{method.upper()} {path}"
            if new := new_paths.get(path, {}).get(method):
                yield from _route(old, new, route)
            else:
                yield f"{route} is gone"


def _resolved(node, document, seen=()):
    """Each `$ref` is replaced by its schema, and a schema within itself by "anything"."""
    if isinstance(node, list):
        return [_resolved(item, document, seen) for item in node]
    if not isinstance(node, dict):
        return node
    own = {key: _resolved(value, document, seen) for key, value in node.items() if key != "$ref"}
    if "$ref" not in node or node["$ref"] in seen:
        return own
    target = document["components"]["schemas"][node["$ref"].rpartition("/")[2]]
    return _resolved(target, document, (*seen, node["$ref"])) | own


def _route(old, new, where):
    for place in ("path", "query", "header"):
        yield from _schema(_parameters(old, place), _parameters(new, place), f"{where} {place}")
    old_body, new_body = old.get("requestBody", {}), new.get("requestBody", {})
    if new_body.get("required") and not old_body.get("required"):
        yield f"{where} body is newly required"
    for media, content in old_body.get("content", {}).items():
        if media in new_body.get("content", {}):
            schemas = content.get("schema", {}), new_body["content"][media].get("schema", {})
            yield from _schema(*schemas, f"{where} body")
        else:
            yield f"{where} no longer takes {media}"
    for status, response in old["responses"].items():
        if status not in new["responses"]:
            yield f"{where} no longer answers {status}"
            continue
        for media in response.get("content", {}):
            if media not in new["responses"][status].get("content", {}):
                yield f"{where} no longer gives {media}"


def _parameters(route, place):
    found = [parameter for parameter in route.get("parameters", ()) if parameter["in"] == place]
    return {
        "properties": {parameter["name"]: parameter["schema"] for parameter in found},
        "required": [parameter["name"] for parameter in found if parameter.get("required")],
    }


def _schema(old, new, where):
    """Each form that `old` allows must be allowed by some form of `new`."""
    if "default" in old and new.get("default", ...) != old["default"]:
        yield f"{where} has another default"
    for form in old.get("anyOf", [old]):
        others = [other for other in new.get("anyOf", [new]) if _has_type(other, form.get("type"))]
        faults = [list(_form(form, other, where)) for other in others]
        yield from min(faults, key=len, default=[f"{where} no longer takes {form.get('type')}"])


def _has_type(form, name):
    return form.get("type") in (None, name) or (form["type"], name) == ("number", "integer")


def _form(old, new, where):
    tighter = [key for key in LOWER if new.get(key, -math.inf) > old.get(key, -math.inf)]
    tighter += [key for key in UPPER if new.get(key, math.inf) < old.get(key, math.inf)]
    tighter += [key for key in ("pattern", "multipleOf") if key in new and new[key] != old.get(key)]
    yield from (f"{where} has a tighter {key}" for key in tighter)
    if _values(new) and not (_values(old) and _values(old) <= _values(new)):
        yield f"{where} has lost a value"
    for name in set(new.get("required", ())) - set(old.get("required", ())):
        yield f"{where}.{name} is newly required"
    for name, field in old.get("properties", {}).items():
        if name in new.get("properties", {}):
            yield from _schema(field, new["properties"][name], f"{where}.{name}")
        else:
            yield f"{where}.{name} is gone"
    for key in ("items", "additionalProperties"):
        before, after = ({} if s.get(key, True) is True else s[key] for s in (old, new))
        if before is not False and after is False:
            yield f"{where} no longer takes {key}"
        elif before is not False and after:
            yield from _schema(before, after, f"{where}[]")
    for pair in zip(old.get("prefixItems", ()), new.get("prefixItems", ()), strict=False):
        yield from _schema(*pair, f"{where}[]")


def _values(form):
    return {form["const"]} if "const" in form else set(form.get("enum", ()))
