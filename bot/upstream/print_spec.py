"""A script: prints the spec of the onnx in a folder, laid out like ONNX's own changelog."""

import importlib
import json
import sys
from collections.abc import Iterator
from typing import Any


def _section(onnx: Any, schema: Any) -> Iterator[str]:
    name = ".".join(filter(None, [schema.domain, f"{schema.name}-{schema.since_version}"]))
    yield f'\n### <a name="{name}">{" (deprecated)" if schema.deprecated else ""}'
    yield " ".join((schema.doc or "").split())
    yield "#### Attributes"
    for key, attribute in sorted(schema.attributes.items()):
        facts = attribute.type.name.lower() + (" (required)" if attribute.required else "")
        if attribute.default_value.name:
            default = onnx.helper.get_attribute_value(attribute.default_value)
            facts += f" (default is {default.decode() if isinstance(default, bytes) else default})"
        yield _item(key, "", facts, attribute.description)
    for title, values in (("Inputs", schema.inputs), ("Outputs", schema.outputs)):
        yield f"#### {title}"
        for value in values:
            types = value.type_str if hasattr(value, "type_str") else value.typeStr
            yield _item(value.name, f" ({value.option.name.lower()})", types, value.description)
    yield "#### Type Constraints"
    for limit in schema.type_constraints:
        yield _item(limit.type_param_str, "", ", ".join(limit.allowed_type_strs), limit.description)


def _item(name: str, form: str, facts: str, description: str) -> str:
    return f"<dt><tt>{name}</tt>{form} : {facts}</dt>\n<dd>{' '.join(description.split())}</dd>"


def main(folder: str) -> None:
    sys.path.insert(0, folder)
    onnx = importlib.import_module("onnx")
    schemas = onnx.defs.get_all_schemas_with_history()
    changelog = "\n".join(line for schema in schemas for line in _section(onnx, schema))
    opset = onnx.defs.onnx_opset_version()
    print(json.dumps({"changelog": changelog, "opset": opset, "ir_version": onnx.IR_VERSION}))


if __name__ == "__main__":
    main(sys.argv[1])
