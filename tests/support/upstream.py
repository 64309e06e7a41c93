"""A small made-up ONNX: a git history with a spec, release branches and an importable package.

Each commit also builds, offline and with no compiler, through a PEP 517 back end of its own.
"""

import json
import os
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from tests.support.repos import Repo

HELPER = """\
def make_node(op_type, inputs, outputs, name=None):
    return {"op_type": op_type, "inputs": inputs, "outputs": outputs}


def make_tensor(name, dims, vals):
    return {"name": name, "dims": dims, "vals": vals}


def split_complex(values):
    return [part for value in values for part in (value.real, value.imag)]
"""

_DEFS = """\
import json
from pathlib import Path
from types import SimpleNamespace

SPEC = json.loads(Path(__file__).with_name("spec.json").read_text())


def onnx_opset_version():
    return SPEC["opset"]


def get_all_schemas_with_history():
    for key, schema in SPEC["operators"].items():
        qualified, _, version = key.rpartition("-")
        domain, _, name = qualified.rpartition(".")
        types = [f"tensor({name})" for name in schema["types"]]
        limit = SimpleNamespace(type_param_str="T", allowed_type_strs=types, description="")
        yield SimpleNamespace(
            name=name, domain=domain, since_version=int(version), doc=schema["doc"],
            deprecated=schema["deprecated"], attributes={}, inputs=[], outputs=[],
            type_constraints=[limit],
        )
"""

_BACK_END = """\
import zipfile
from pathlib import Path


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    version = Path("VERSION_NUMBER").read_text().strip()
    files = {str(p): p.read_bytes() for p in Path("onnx").rglob("*") if p.is_file()}
    info = f"onnx-{version}.dist-info"
    files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\\nName: onnx\\nVersion: {version}\\n"
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n"
    files[f"{info}/RECORD"] = "".join(f"{path},,\\n" for path in [*files, f"{info}/RECORD"])
    name = f"onnx-{version}-py3-none-any.whl"
    with zipfile.ZipFile(Path(wheel_directory, name), "w") as wheel:
        for path, content in files.items():
            wheel.writestr(path, content)
    return name
"""

_FILES = {
    "README.md": "# ONNX\n",
    "VERSION_NUMBER": "1.0.0\n",
    "back_end.py": _BACK_END,
    "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "back_end"\n'
    'backend-path = ["."]\n',
    "onnx/__init__.py": "from importlib.metadata import version\n\nfrom onnx import defs, helper\n"
    "from onnx.helper import make_node\n\n"
    'IR_VERSION = defs.SPEC["ir_version"]\n__version__ = version("onnx")\n',
    "onnx/defs/__init__.py": _DEFS,
    "onnx/helper.py": HELPER,
    "onnx/mapping.py": "TYPES = {1: 'float'}\n",
    "onnx/reference/ops/op_div.py": "def run(a, b):\n    return a // b\n",
    "third_party/benchmark/CMakeLists.txt": "project(benchmark)\n",
}

_SECTION = """\
### <a name="{key}"></a>**{key}**{deprecated}</a>

  {doc}

#### Type Constraints

<dl>
<dt><tt>T</tt> : {types}</dt>
<dd>Constrain types.</dd>
</dl>
"""


def schema(doc="Does its job.", types=("float", "double"), deprecated=False):
    return {"doc": doc, "types": list(types), "deprecated": deprecated}


class FakeOnnx(Repo):
    """Starts at opset 10 and IR 5 with Clip-6, Div-7 and Resize-10. Commits are a day apart."""

    @classmethod
    def create(cls, path, files=None):
        upstream = super().create(path)
        upstream.now = datetime(2020, 1, 1, 12, tzinfo=UTC)
        operators = {key: schema() for key in ("Clip-6", "Div-7", "Resize-10")}
        spec = {"opset": 10, "ir_version": 5, "operators": operators}
        upstream.first = upstream.commit("Start", {**_FILES, **_spec_files(spec), **(files or {})})
        return upstream

    @property
    def url(self):
        """Makes the bot fetch into its cache, where `path` is read in place."""
        return self.path.as_uri()

    def commit(self, message, files=None, *options):
        with _dated(self.now):
            sha = super().commit(message, files, *options)
        self.now += timedelta(days=1)
        return sha

    def change_spec(self, message, operators=None, files=None, **versions):
        """Set `opset`, `ir_version` or operators, as in {"Clip-11": schema(), "Div-7": None}."""
        spec = json.loads((self.path / "onnx/defs/spec.json").read_text()) | versions
        merged = spec["operators"] | (operators or {})
        spec["operators"] = {key: value for key, value in merged.items() if value}
        return self.commit(message, {**_spec_files(spec), **(files or {})})

    def release(self, version, index=None, picks=()):
        """Tag a release on a branch of its own, as ONNX does, and publish its wheel to `index`."""
        self.git("switch", "-q", "-c", f"rel-{version}")
        for message, files in picks:
            self.commit(message, files)
        sha = self.commit(f"Set the version to {version}", {"VERSION_NUMBER": f"{version}\n"})
        self.git("tag", "-a", "-m", version, f"v{version}")
        if index:
            index.add("onnx", version, self.package_files())
        self.git("switch", "-q", "main")
        return sha

    def package_files(self):
        paths = self.git("ls-files", "onnx").splitlines()
        return {path: (self.path / path).read_text() for path in paths}


@contextmanager
def _dated(when):
    names = ("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE")
    os.environ.update(dict.fromkeys(names, when.isoformat()))
    try:
        yield
    finally:
        for name in names:
            del os.environ[name]


def _spec_files(spec):
    sections = {"docs/Changelog.md": [], "docs/Changelog-ml.md": []}
    for key, facts in spec["operators"].items():
        text = _SECTION.format(
            key=key,
            doc=facts["doc"],
            deprecated=" (deprecated)" if facts["deprecated"] else "",
            types=", ".join(f"tensor({name})" for name in facts["types"]),
        )
        heading = f"## Version {key.rpartition('-')[2]} of the operator set\n"
        sections[f"docs/Changelog{'-ml' * key.startswith('ai.onnx.ml')}.md"].append(heading + text)
    return {
        **{path: "\n".join(["## Operator Changelog", *texts]) for path, texts in sections.items()},
        "onnx/defs/spec.json": json.dumps(spec, indent=1),
        "onnx/defs/schema.h": f"map_[ONNX_DOMAIN] = std::make_pair(1, {spec['opset']});\n",
        "onnx/onnx.in.proto": f"enum Version {{\n  IR_VERSION = 0x{spec['ir_version']:016X};\n}}\n",
    }
