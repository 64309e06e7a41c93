"""`job.json`: what the runner knows about one execution of a job."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

from pipelines.errors import UserError

FILE_NAME = "job.json"
FORMAT_VERSION = 1
_MAX_BYTES = 1 << 20


@dataclass
class JobRecord:
    name: str
    platform: str = "linux"
    commit: str | None = None
    #: The commit that a pull request's head was merged into for this run.
    base_commit: str | None = None
    dependency: str = "onnx"
    pin: str | None = None
    #: The version that the installed pin gives itself.
    installed: str | None = None
    #: "2/4" is the second of four shards.
    shard: str | None = None
    attempt: int = 1
    #: None until the command ends, so a killed runner leaves a job that never finished.
    exit_status: int | None = None
    #: Why these results prove nothing: a timeout, a failed setup, the wrong ONNX imported.
    problem: str | None = None
    seconds: float = 0.0
    command: str | None = None
    #: The bundled op matrix, standing in for a project that configures no job.
    bundled: bool = False
    #: Things to say once in the report, such as the provider that really ran.
    notes: list[str] = field(default_factory=list)

    def write(self, folder: Path) -> None:
        partial = folder / f"{FILE_NAME}.partial"
        partial.write_text(json.dumps({"version": FORMAT_VERSION, **asdict(self)}, indent=1))
        partial.replace(folder / FILE_NAME)


_TYPES: dict[str, tuple[type, ...]] = {
    "str": (str,),
    "str | None": (str, type(None)),
    "int": (int,),
    "int | None": (int, type(None)),
    "float": (int, float),
    "bool": (bool,),
    "list[str]": (list,),
}


def read_record(path: Path) -> JobRecord:
    if path.stat().st_size > _MAX_BYTES:
        raise UserError(f"{path.name} is larger than 1 MiB")
    try:
        stored = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path.name} is not valid JSON: {error}") from error
    if not isinstance(stored, dict) or "name" not in stored:
        raise UserError(f"{path.name} does not name its job")
    if stored.get("version") != FORMAT_VERSION:
        raise UserError(
            f"{path.name} has format version {stored.get('version')!r}, and this release reads "
            f"version {FORMAT_VERSION}; upgrade onnx-sync-bot"
        )
    known = {item.name: _TYPES[str(item.type)] for item in fields(JobRecord) if item.name in stored}
    for name, types in known.items():
        if type(stored[name]) not in types:
            raise UserError(f"{path.name}: {name} has the wrong type")
    record = JobRecord(**{name: stored[name] for name in known})
    record.notes = [str(note) for note in record.notes]
    return record
