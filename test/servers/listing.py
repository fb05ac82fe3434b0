"""A server that lists its tools in one of many awkward or hostile ways, on any transport.

usage: listing.py MANNER LOG_FILE    (stdio; the tests of HTTP import it)
"""

import itertools
import json
import sys
from pathlib import Path

VERSION = "2025-06-18"
CURSORS = {None: 'a\n"b', 'a\n"b': "", "": None}


def page(*names, cursor=None):
    return {"tools": [{"name": name} for name in names], "nextCursor": cursor}


def error(code, message, **more):
    return {"error": {"code": code, "message": message, **more}}


def greeting(manner, asked):
    if manner == "one_version" and asked != "2024-11-05":
        return error(-32602, "Unsupported", data={"supported": ["2024-11-05"]})
    if manner == "refuses":
        return error(-32603, "no licence\x1b[2J")
    versions = {"one_version": asked, "header_in_version": "1\r\nX-Injected: 1"}
    return {
        "result": {
            "protocolVersion": versions.get(manner, VERSION),
            "capabilities": {} if manner == "no_tools" else {"tools": {}},
            "serverInfo": {"name": "listing", "version": "1"},
        }
    }


def listing(manner, cursor):
    match manner:
        case "pages":
            result = page(f"tool{list(CURSORS).index(cursor)}", cursor=CURSORS[cursor])
        case "empty_cursor_ends":
            result = page("tool1", cursor="") if cursor else page("tool0", cursor="1")
        case "loop":
            result = page(cursor="b" if cursor == "a" else "a")
        case "endless":
            result = page(cursor=str(int(cursor or 0) + 1))
        case "numeric_cursor":
            result = page(cursor=2)
        case "second_page_fails" if cursor:
            return error(-32602, "bad cursor")
        case "second_page_fails":
            result = page("tool0", cursor="1")
        case "no_array":
            result = {"tools": {}}
        case "no_tools":
            return error(-32601, "Method not found")
        case _:
            result = page("tool0")
    return {"result": result}


def answer(manner, request):
    params = request.get("params", {})
    if request["method"] == "initialize":
        body = greeting(manner, params["protocolVersion"])
    elif request["method"] == "tools/list":
        body = listing(manner, params.get("cursor"))
    else:
        body = error(-32601, "Method not found")
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], **body})


def server_request(id_, method):
    return json.dumps({"jsonrpc": "2.0", "id": id_, "method": method})


def serve(manner, log):
    def read():
        line = sys.stdin.readline()
        log.write(line)
        return line and json.loads(line)

    while request := read():
        if "id" not in request:
            continue
        line = answer(manner, request)
        match manner:
            case "chatty":
                print("starting up", file=sys.stderr, end="." * 200_000)
                print('Listening...\n\n{"level":"info"}\n{"jsonrpc":"2.0","id":99,"result":{}}')
                # Its ids are its own, and may equal the client's.
                print(server_request(request["id"], "ping"), flush=True)
                read()
                print(server_request("s", "sampling/createMessage"), flush=True)
                read()
                line = f"[{line}]\r"
            case "ping_flood":
                for number in itertools.count():
                    print(server_request(number, "ping"))
            case "endless_line":
                while True:
                    sys.stdout.write("x" * 1_000_000)
            case "repeated_key":
                line = line.replace('"name": "tool0"', '"name": "a", "name": "b"')
        print(line, flush=True)


if __name__ == "__main__":
    with Path(sys.argv[2]).open("w", buffering=1) as log_file:
        serve(sys.argv[1], log_file)
