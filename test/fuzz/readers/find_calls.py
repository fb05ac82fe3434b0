"""For each line of hex, prints the tools that a server on the json module would call, as JSON."""

import json
import sys

DECODER = json.JSONDecoder(strict=False)


def messages_in(text):
    """Takes each value as soon as it closes, whatever follows."""
    while text := text.lstrip():
        try:
            value, end = DECODER.raw_decode(text)
        except ValueError:
            return
        yield from value if isinstance(value, list) else [value]
        text = text[end:]


for line in sys.stdin:
    messages = messages_in(bytes.fromhex(line).decode(errors="replace"))
    calls = [m for m in messages if isinstance(m, dict) and m.get("method") == "tools/call"]
    print(json.dumps([call.get("params", {}).get("name", "") for call in calls]))
