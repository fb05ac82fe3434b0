"""Batches, odd ids, and input that cannot be read."""

import pytest

from calls import Call, assortment, encode, good, wrong_type
from host import scaled, wait_for
from rig import NATIVE, STRICT_GO

pytestmark = pytest.mark.gate


def assert_answered_as_unreadable(server, call):
    """The answer carries the id if the gate could make one out."""
    wait_for(lambda: {call.id, None} & server.answers.keys(), "a refusal", server.receive)
    id_ = call.id if call.id in server.answers else None
    (answer,) = server.answers.pop(id_)
    assert "error" in answer or answer["result"]["isError"]
    assert "callgate" in str(answer) and "wire." in str(answer)
    record = server.rig.record(id_)
    assert record["verdict"] == "deny" and record["rule"].startswith("wire.")


def check_unreadable(server, call, line):
    """`line` is a spoiled form of `call`, which the server would run all the same."""
    if server.rig.gated:
        server.send(line)
        assert_answered_as_unreadable(server, call)
    else:
        server.post(call, data=line)
    server.call(good())
    server.verify()


SPOILERS = {
    "repeated-argument": (NATIVE, b'"count":3', b'"count":3,"count":"three"'),
    "repeated-method": (NATIVE, b'"method"', b'"method":"ping","method"'),
    "bad-utf8": (NATIVE, b'"count":3', b'"padding":"\xc0\xaf"'),
    "bad-number": (NATIVE, b'"count":3', b'"count":03.'),
    "too-deep": (NATIVE, b'"count":3', b'"options":{"a":' + b"[" * 200 + b"]" * 200 + b"}"),
    "key-in-other-case": (STRICT_GO, b'"method"', b'"method":"ping","Method"'),
}


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_malformed_call_that_a_lax_parser_would_run(trial, spoiler):
    program, old, new = SPOILERS[spoiler]
    call = good()
    check_unreadable(trial.run([program]), call, call.line.replace(old, new))


def test_oversized_call(trial):
    call = Call({"padding": "x" * (16 << 20)})
    check_unreadable(trial.run([NATIVE]), call, call.line)


def test_garbage_is_answered_and_kept_from_a_strict_server(trial):
    server = trial.run([STRICT_GO])
    server.send(b"this is not JSON, though it is as long as many a message that is\n")
    if trial.gated:
        assert_answered_as_unreadable(server, good())
        server.call(good())
        server.verify()
    else:
        assert server.finish() != 0


def test_every_truncation_of_a_call_is_answered(rig):
    server = rig.run([STRICT_GO])
    whole = good().line.rstrip()
    lengths = range(1, len(whole), scaled(1, guest=10))
    for length in lengths:
        server.send(whole[:length] + b"\n")
    last = good()
    server.call(last)
    assert server.finish() == 0

    assert list(server.effects()) == [last.tag]
    answers = [answer for answers in server.answers.values() for answer in answers]
    assert sum("error" in answer for answer in answers) == len(lengths)
    assert sum(record["verdict"] == "deny" for record in rig.decisions()) == len(lengths)


def test_answers_carry_the_exact_id(trial):
    server = trial.run([NATIVE])
    server.call(*(wrong_type(id=id_) for id_ in (0, -1, 2**53 + 1, 2**64, "7", "a-string")))
    server.verify()


def test_call_without_an_id_is_refused_but_not_answered(trial):
    server = trial.run([NATIVE])
    call = wrong_type()
    server.send(encode({key: value for key, value in call.message.items() if key != "id"}))
    server.call(good())
    assert server.finish() == 0
    assert (call.tag in server.effects()) != trial.gated
    assert None not in server.answers


@pytest.mark.parametrize("members", ["mixed", "all-bad", "all-good"])
def test_batch_members_are_judged_one_by_one(trial, members):
    calls = {
        "mixed": assortment(),
        "all-bad": [wrong_type(), wrong_type()],
        "all-good": [good(), good()],
    }[members]
    server = trial.server([*trial.under_run(), NATIVE])
    server.handshake("2025-03-26")
    server.post(*calls, data=encode([call.message for call in calls]))
    server.call(good())
    server.verify()
