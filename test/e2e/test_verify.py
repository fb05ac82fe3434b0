"""Rotation, the hash chain and `verify`, on logs that `check` writes."""

import gzip
import json
import subprocess

import pytest

from calls import MARK_TOOL, good
from host import CALLGATE, PATIENCE_S, wait_for
from log_rig import (
    assert_one_line_of_descent,
    files_of,
    hash_of,
    head_of,
    read_log,
    records_of,
    verify,
)

SMALL = ["--log-max-size", "16KiB"]
KEEP_ALL = [*SMALL, "--log-keep", "all"]
# As the last version without a chain wrote it.
UNCHAINED = (
    b'{"time":"2026-01-02T03:04:05.678901Z","verdict":"allow","enforced":true,'
    b'"method":"tools/call","tool":"older_tool","id":7,"server":"default","transport":"stdio",'
    b'"trace_id":"0af7651916cd43dd8448eb211c80319c","span_id":"b7ad6b7169203331","hold_us":42,'
    b'"policy_hash":"0123456789abcdef","node":"node-1","seq":1,"v":1}\n'
)


@pytest.fixture
def log(tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps([MARK_TOOL]))
    return tmp_path / "records.jsonl"


def start(log, *options, **popen):
    command = [CALLGATE, "check", "--tools", log.parent / "tools.json", "--log", log, *options]
    return subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, **popen)


def calls(count):
    return b"".join(good().line for _ in range(count))


def finish(writer, count=0):
    writer.communicate(calls(count), PATIENCE_S)
    assert writer.returncode == 0


def write(log, count, *options):
    finish(start(log, *options), count)


def send_one(writer, log):
    call = good()
    writer.stdin.write(call.line)
    wait_for(lambda: log.exists() and b'"id":%d' % call.id in log.read_bytes(), "its record")


def test_chain_runs_through_rotation_and_restarts(log):
    for count in (100, 1, 60):
        write(log, count, *KEEP_ALL)
    records = read_log(log)
    assert len(records) == 161 and records[0]["prev_hash"] == "0" * 64
    assert_one_line_of_descent(records)
    files = files_of(log)
    assert len(files) > 4
    for path in files:
        assert path.stat().st_size <= 16 << 10 and path.stat().st_mode & 0o777 == 0o600

    output = verify(log, "--head", head_of(records[-1]))
    assert f"161 chained records in {len(files)} files; --head vouches for 161" in output
    assert f"head: {head_of(records[-1])}" in output and "note" not in output
    assert verify(*sorted(files)) == verify(log)
    assert "161 chained" in verify("-", data=b"".join(path.read_bytes() for path in files))


def test_only_the_newest_files_are_kept(log):
    write(log, 200, *KEEP_ALL)
    write(log, 50, *SMALL, "--log-keep", "2")
    assert [path.name for path in files_of(log)] == [f"{log.name}.2", f"{log.name}.1", log.name]
    assert read_log(log)[-1]["seq"] == 50
    assert f"{log}.2:1: note: continues from an older file" in verify(log)


def rehashed(line):
    line = line.replace(b'"allow"', b'"deny"')
    return line.rpartition(b',"hash":')[0] + b',"hash":"%s"}\n' % hash_of(line).encode()


CHANGES = {
    "edit": (lambda a: [*a[:4], a[4].replace(b"allow", b"deny"), *a[5:]], "5: edited"),
    "edit the last": (lambda a: [*a[:-1], a[-1].replace(b"allow", b"deny")], "10: edited"),
    "edit and rehash": (lambda a: [*a[:4], rehashed(a[4]), *a[5:]], "5: edited"),
    "remove": (lambda a: a[:4] + a[6:], "5: removed: 2 records"),
    "remove the first": (lambda a: a[1:], "1: removed"),
    "swap": (lambda a: [*a[:4], a[5], a[4], *a[6:]], "5: reordered"),
    "move up": (lambda a: [*a[:2], a[8], *a[2:8], a[9]], "3: reordered"),
    "move the first down": (lambda a: a[1:] + a[:1], "1: reordered"),
    "repeat": (lambda a: [*a[:5], a[2], *a[5:]], "6: repeated"),
    "insert a record": (lambda a: [*a[:4], UNCHAINED, *a[4:]], "5: edited"),
    "insert other JSON": (lambda a: [*a[:4], b'{"verdict":"allow"}\n', *a[4:]], "5: edited"),
    "insert a long line": (
        lambda a: [*a[:4], b'{"time":"' + b"x" * 99999 + b'"}\n', *a[4:]],
        "5: edited",
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_named_once_by_its_line(log, name):
    change, expected = CHANGES[name]
    write(log, 10)
    verify(log)
    log.write_bytes(b"".join(change(log.read_bytes().splitlines(keepends=True))))
    fault, summary = verify(log, expect=1).splitlines()
    assert fault.startswith(f"{log}:{expected}") and summary.startswith("broken")


def test_cut_before_a_restart_shows(log):
    write(log, 5)
    write(log, 5)
    lines = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join(lines[:3] + lines[5:]))
    assert verify(log, expect=1).startswith(f"{log}:4: removed: 2 records")


@pytest.mark.parametrize("run_length", [120, 8])
def test_removed_file_shows(log, run_length):
    for _ in range(120 // run_length):
        write(log, run_length, *KEEP_ALL)
    files = files_of(log)
    files[1].unlink()
    assert verify(log, expect=1).startswith(f"{files[2]}:1: removed")


def test_only_a_head_shows_a_cut_or_a_rewrite(log):
    write(log, 10)
    lines, last = log.read_bytes().splitlines(keepends=True), read_log(log)[-1]
    words = ",".join(str(int(last["hash"][i : i + 8], 16)) for i in range(0, 32, 8))
    heads = [head_of(last), last["hash"], last["hash"][:32], words]
    for head in heads:
        assert f"{log}:10: is the head given" in verify(log, "--head", head)

    for changed, expected in [
        (lines[:7], "7: truncated"),
        ([*lines[:9], rehashed(lines[9])], "10"),
    ]:
        log.write_bytes(b"".join(changed))
        assert "a cut at the end would not show" in verify(log)
        assert verify(log, "--head", heads[0], expect=1).startswith(f"{log}:{expected}")
        for head in heads[1:]:
            assert "no record has the hash" in verify(log, "--head", head, expect=1)


def test_head_does_not_vouch_for_a_chain_that_was_slipped_in(log):
    other = log.with_name("other")
    write(log, 4)
    write(other, 3)
    head, lines = head_of(read_log(log)[-1]), log.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join([*lines[:2], other.read_bytes(), *lines[2:]]))
    output = verify(log, "--head", head)
    assert f"{log}:3: note: no head given vouches" in output and "vouches for 4" in output


@pytest.mark.parametrize("cut", [1, 2, 200])
def test_chain_goes_on_after_a_torn_line(log, cut):
    write(log, 3)
    log.write_bytes(log.read_bytes()[:-cut])
    write(log, 2)
    records = read_log(log)
    assert len(records) == (5 if cut == 1 else 4)
    assert_one_line_of_descent(records)
    assert (f"{log}:3: note: unfinished" in verify(log)) == (cut > 1)


def test_log_from_before_the_chain(log):
    log.write_bytes(UNCHAINED * 2)
    assert "unverifiable: 0 chained records" in verify(log, expect=1)
    write(log, 3)
    assert log.read_bytes().startswith(UNCHAINED * 2)
    output = verify(log)
    assert f"{log}:1: note: 2 records without a chain" in output and "3 chained" in output
    draft = subprocess.check_output([CALLGATE, "learn", log], text=True)
    assert "older_tool" in draft and "mark" in draft


def test_gates_can_share_a_rotating_log_while_it_is_verified(log):
    log.touch()
    writers = [start(log, *KEEP_ALL) for _ in range(3)]
    for _ in range(10):
        for writer in writers:
            writer.stdin.write(calls(20))
        verify(log)
    for writer in writers:
        finish(writer)
    assert "intact: 600 chained records" in verify(log)


@pytest.mark.parametrize("opens_a_file", [False, True])
def test_gate_that_was_silent_until_its_file_had_gone(log, opens_a_file):
    options = [*SMALL, "--log-keep", "1"]
    silent = start(log, *options)
    send_one(silent, log)
    write(log, 100, *options)
    while (log.stat().st_size > (12 << 10) - 1) != opens_a_file:
        write(log, 1, *options)
    finish(silent, 1)
    assert (len(log.read_bytes().splitlines()) == 1) == opens_a_file
    verify(log)


@pytest.mark.parametrize("way", ["rename", "copytruncate"])
def test_chain_runs_through_logrotate(log, way):
    writer = start(log)
    send_one(writer, log)
    log.with_name(f"{log.name}.1.gz").write_bytes(gzip.compress(log.read_bytes()))
    if way == "rename":
        log.unlink()
    else:
        log.write_bytes(b"")
    finish(writer, 2)
    assert "intact: 3 chained records in 2 files" in verify(log)
    assert "intact: 2 chained" in verify("-", data=log.read_bytes())


def test_files_named_by_date_are_read_as_given(log):
    write(log, 2)
    days = [log.with_name(f"{log.name}.2027010{day}") for day in (1, 2)]
    for day, line in zip(days, log.read_bytes().splitlines(keepends=True), strict=True):
        day.write_bytes(line)
    assert "intact: 2 chained records in 2 files" in verify(*days)


def test_stream_is_chained_and_may_be_mixed(log):
    command = [CALLGATE, "check", "--tools", log.parent / "tools.json"]
    data = subprocess.check_output(command, input=calls(3))
    assert_one_line_of_descent(records_of(data))
    verify("-", data=b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"))
    data = data.replace(b"\n", b"\nserver: hello\n")
    verify("-", data=data, expect=1)
    assert "3 chained records in 1 file, beside 3 other lines" in verify("--mixed", "-", data=data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--log-keep", "3"], "--log-keep needs --log-max-size"),
        (["--log-max-size", "1M"], "needs --log FILE"),
        (["--log-max-size", "1M", "--log", "/dev/null"], "not a regular file"),
        (["--log-max-size", "100"], "the least is 16KiB"),
        *((["--log-max-size", size], "not a size") for size in ("-1", "1.5M", "9999999999T", "M")),
        *(([*SMALL, "--log-keep", count], "from 1 to 1000") for count in ("0", "1001", "2x")),
    ],
)
def test_bad_rotation_options(options, message):
    done = subprocess.run([CALLGATE, "check", *options], input="", capture_output=True, text=True)
    assert done.returncode == 2 and message in done.stderr


def test_bad_input_to_verify(log):
    assert "no file" in verify(expect=2)
    assert "No such file" in verify(log, expect=2)
    assert "Is a directory" in verify(log.parent, expect=2)
    for head in ("abc", "1,2,3", "1,2,3,4294967296", "0" * 16 + ":0:" + "0" * 64):
        assert "--head" in verify("--head", head, "-", data=b"", expect=2)
    assert "compression is damaged" in verify("-", data=gzip.compress(UNCHAINED)[:-9], expect=2)
    assert "and 80 more" in verify("-", data=b"\x1b\0\xff\n" * 100, expect=1)
