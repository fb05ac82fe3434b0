"""`callgate validate`: the conformance suite through the binary, and its input and options."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from host import CALLGATE, PATIENCE_S, ROOT

SUITE = Path(os.environ.get("CALLGATE_DATA", ROOT.parent / "shared/data")) / "json-schema-suite"
DIALECTS = {"draft2020-12": "2020-12", "draft2019-09": "2019-09", "draft7": "draft-07"}
SUITE_REFS = [
    f"--refs=http://localhost:1234/={SUITE}/remotes",
    f"--refs=https://json-schema.org/={SUITE}/meta",
    f"--refs=http://json-schema.org/={SUITE}/meta",
]


class Literal(str):
    """A number as it was written."""


def encode(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(k)}:{encode(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(encode, value)) + "]"
    return value if isinstance(value, Literal) else json.dumps(value)


@pytest.fixture
def validate(tmp_path):
    def run(schema, instances, *options):
        (tmp_path / "schema.json").write_bytes(schema.encode())
        command = [CALLGATE, "validate", *options, "schema.json"]
        done = subprocess.run(
            command, input=instances.encode(), capture_output=True, cwd=tmp_path, timeout=PATIENCE_S
        )
        verdicts = [line.partition(b":")[0].decode() for line in done.stdout.splitlines()]
        return done.returncode, verdicts, done.stderr.decode()

    return run


@pytest.mark.parametrize("folder", DIALECTS)
def test_conformance_suite(validate, folder):
    files = sorted((SUITE / "tests" / folder).rglob("*.json"))
    if not files:
        pytest.skip(f"no JSON Schema test suite in {SUITE}; CALLGATE_DATA names the data directory")
    for path in files:
        for group in json.loads(path.read_text(), parse_int=Literal, parse_float=Literal):
            instances = "\n".join(encode(test["data"]) for test in group["tests"])
            expected = ["valid" if test["valid"] else "invalid" for test in group["tests"]]
            options = ["--dialect", DIALECTS[folder], *SUITE_REFS]
            status, verdicts, errors = validate(encode(group["schema"]), instances, *options)
            where = f"{path.name}: {group['description']}: {errors}"
            assert (status, verdicts) == (int("invalid" in expected), expected), where


def test_bom_crlf_and_blank_lines(validate):
    outcome = validate('\ufeff{\r\n"type": "integer"\r\n}\r\n', "\ufeff1\r\n\r\n \r\n2.0")
    assert outcome == (0, ["valid", "valid"], "")


def test_an_unreadable_line_is_invalid_and_the_rest_go_on(validate):
    assert validate("{}", '{\n{"a":1,"a":2}\n1') == (1, ["invalid", "invalid", "valid"], "")


@pytest.mark.parametrize(
    ("schema", "options", "message"),
    [
        ("{", [], "not JSON"),
        ('{"type": "int"}', [], "#/type"),
        ('{"$ref": "urn:absent"}', [], "none is fetched"),
        ("{}", ["--dialect", "draft-04"], "--dialect takes"),
        ("{}", ["--refs", "urn:"], "URI_PREFIX=DIR"),
        ("{}", ["--refs", "urn:=absent"], "No such file"),
    ],
)
def test_bad_schemas_and_usage_exit_2(validate, schema, options, message):
    status, verdicts, errors = validate(schema, "", *options)
    assert (status, verdicts) == (2, []) and message in errors


@pytest.mark.parametrize("name", ["../out.json", "%2e%2e/out.json", "link.json", "in.json%00"])
def test_references_stay_inside_their_directory(validate, tmp_path, name):
    (tmp_path / "refs").mkdir()
    for path in ("refs/in.json", "out.json"):
        (tmp_path / path).write_text('{"type": "null"}')
    (tmp_path / "refs/link.json").symlink_to("../out.json")
    refs = "--refs=http://localhost/=refs"
    assert validate('{"$ref": "http://localhost/in.json"}', "1", refs)[:2] == (1, ["invalid"])
    assert validate(json.dumps({"$ref": f"http://localhost/{name}"}), "", refs)[0] == 2


@pytest.mark.parametrize(
    "schema",
    ['{"id": 1, "result": {"tools": []}}', '{"name": "a", "description": "", "inputSchema": {}}'],
)
def test_a_definition_in_place_of_a_schema_is_warned_of(validate, schema):
    status, verdicts, errors = validate(schema, "1")
    assert (status, verdicts) == (0, ["valid"]) and "no JSON Schema keyword" in errors


def test_old_tuples_are_read_unless_2020_is_asked_for(validate):
    schema = '{"items": [{"type": "null"}]}'
    assert validate(schema, "[null, 1]\n[1]") == (1, ["valid", "invalid"], "")
    assert validate(schema, "", "--dialect", "2020-12")[0] == 2
