"""The report as versioned JSON. Run as a module, this prints the schema."""

import json
import platform
from importlib.metadata import version
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, fields

from ..io.files import SCHEMA_DRAFT, STANDARD_OUTPUT, json_bytes, write_json
from ..model.report import Report

_LATER = ("skipped", "blown_up", "conventions", "default_moves")  # not in every version 1 report


class Header(Struct, kw_only=True):
    """What a saved report holds before the fields of `Report`."""

    version: Literal[1]
    passed: bool
    exit_status: int
    tool: dict[str, str]  # the versions of rmsproof and of what it judges with
    platform: dict[str, str]


def header(report: Report) -> Header:
    return Header(
        version=1,
        passed=report.passed,
        exit_status=report.exit_status,
        tool={name: version(name) for name in ("rmsproof", "numpy")},
        platform={
            "system": platform.system(),
            "machine": platform.machine(),
            "python": platform.python_version(),
        },
    )


def provenance(report: Report) -> str:
    """The same facts in one line, for the formats that people read."""
    about = header(report)
    versions = about.tool | {"vectors": report.vectors} | report.versions
    where = "Python {python} on {system} {machine}".format_map(about.platform)
    return ", ".join([*(f"{name} {v}" for name, v in versions.items() if v), where])


def render(report: Report) -> bytes:
    document = asdict(header(report)) | asdict(report)
    document["results"] = document.pop("results")  # the bulk goes last
    return json_bytes(document)


def schema() -> dict[str, Any]:
    flat = [(field.name, field.type) for field in (*fields(Header), *fields(Report))]
    described = msgspec.json.schema(msgspec.defstruct("Report", flat))
    described["$defs"]["Report"]["required"] = [name for name, _ in flat if name not in _LATER]
    text = json.dumps(described)
    nullable = text.replace('"type": "number"', '"type": ["number", "null"]')  # null: not finite
    return {"$schema": SCHEMA_DRAFT, **json.loads(nullable)}


if __name__ == "__main__":
    write_json(STANDARD_OUTPUT, schema())
