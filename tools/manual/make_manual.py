"""Usage: make_manual.py BINARY FOLDER

Writes the manual pages and the shells' completions, from what BINARY says of itself.
"""

import os
import sys
import time
from pathlib import Path

import completions
import helps
import pages

CLOSING = Path(__file__).resolve().parents[2] / "deploy/man/closing.roff"


def main(binary: str, folder: Path) -> None:
    program = helps.read(binary)
    seconds = int(os.environ.get("SOURCE_DATE_EPOCH") or time.time())
    date = time.strftime("%Y-%m-%d", time.gmtime(seconds))
    files = {
        "callgate.1": pages.main_page(program, date, CLOSING.read_text()),
        **{f"callgate-{c.name}.1": pages.command_page(program, c, date) for c in program.commands},
        "callgate.bash": completions.bash(program),
        "callgate.zsh": completions.zsh(program),
        "callgate.fish": completions.fish(program),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]))
