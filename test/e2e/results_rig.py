"""What the tests of results through the live gate share."""

import os

from host import scaled, wait_for
from planted import haystack, masked

MASKING = {"name": "test", "mask": ["secrets", "pii"]}
TEXT, SECRETS = haystack(scaled(5_000_000, guest=500_000), 1000)


def replying(rig, text):
    """The environment in which a test server answers `mark` with that text."""
    path = rig.path("reply")
    path.write_text(text, "utf-8")
    return {**os.environ, "REPLY_FILE": str(path)}


def text_of(answer):
    return answer["result"]["content"][0]["text"]


def output_records(rig):
    return [record for record in rig.decisions() if record.get("from") == "server"]


def output_record(rig, id_):
    """Waits for the one record of the server's message with that id."""
    (record,) = wait_for(
        lambda: [record for record in output_records(rig) if record.get("id") == id_],
        f"the record of the server's message {id_}",
    )
    return record


def outcome(record):
    return record["verdict"], record["rule"], record["enforced"]


def assert_masked_unless_control(rig, id_, received, text=TEXT, secrets=SECRETS, copies=1):
    """Of a secret that straddles two writes the start may arrive. All else is exact."""
    if not rig.gated:
        assert received.encode() == text.encode()
        return
    record = output_record(rig, id_)
    assert outcome(record) == ("mask", "mask.found", True)
    assert record["findings"] == sum(record["kinds"].values()) == copies * len(secrets)
    assert len(received) == len(text)
    expected = masked(text, secrets).split("\n")
    lines = zip(received.split("\n"), expected, strict=True)
    partly_masked = [line for line, due in lines if line != due]
    assert len(partly_masked) <= record.get("straddlers", 0), partly_masked[:3]
    for line in partly_masked:
        assert line.endswith("*") and not any(secret in line for secret in secrets)
