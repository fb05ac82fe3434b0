"""Each runtime, with and without TLS, over HTTP/1.1 and HTTP/2."""

import pytest

from calls import assortment, good, wrong_type
from http_rig import (
    C_OPENSSL,
    GO,
    GO_PIE,
    PYTHON,
    TYPESCRIPT_1,
    TYPESCRIPT_2,
    WIRES,
    HttpServer,
    text_of,
)
from http_sessions import OldSse, Stateless, Streamable

pytestmark = pytest.mark.gate


def json_answers(server):
    return Streamable(server, "/mcp-json")


# The command, the wires that it speaks, and the kinds of session that it serves.
RUNTIMES = {
    "go": (GO, "plain tls h2 unix", [Streamable]),
    "go_pie": (GO_PIE, "plain tls h2", [Streamable]),
    "openssl": (C_OPENSSL, "tls", [Streamable]),
    "typescript1": (TYPESCRIPT_1, "plain tls h2c h2 unix", [Streamable, json_answers, OldSse]),
    "typescript2": (TYPESCRIPT_2, "plain tls h2c h2", [Stateless]),
    "python": (PYTHON, "plain tls h2c h2", [Streamable, json_answers]),
}
CELLS = [(runtime, wire) for runtime, (_, wires, _) in RUNTIMES.items() for wire in wires.split()]


@pytest.mark.parametrize("runtime, wire", CELLS)
def test_cell(trial, runtime, wire):
    command, _, session_kinds = RUNTIMES[runtime]
    server = HttpServer(trial, command, **WIRES[wire])

    for open_session in session_kinds:
        connection = server.connect()
        session = open_session(server).handshake(connection)
        calls = [good(), *assortment()]
        server.effects_path.write_text("")

        server.check_calls(session, connection, *calls)

        assert text_of(session, connection, "echo", text='é "\\ 🙂') == 'é "\\ 🙂'
        assert text_of(session, connection, "large", bytes=300_000) == "x" * 300_000
        server.check_calls(session, connection, wrong_type(), good())
        if trial.gated:
            assert {trial.record(call.id)["transport"] for call in calls} == {session.transport}


@pytest.mark.parametrize(
    "runtime, wire",
    [("go", "tls"), ("go_pie", "h2"), ("openssl", "tls"), ("typescript2", "tls")],
)
def test_first_request_of_first_tls_connection(trial, runtime, wire):
    command, _, (open_session,) = RUNTIMES[runtime]
    server = HttpServer(trial, command, run=trial.known_tools(), **WIRES[wire])

    server.check_calls(open_session(server), server.connect(), wrong_type(), good())
