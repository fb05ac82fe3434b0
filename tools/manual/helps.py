"""Reads what `callgate --help` and each `callgate COMMAND --help` print."""

import re
import subprocess
from dataclasses import dataclass, field

VALUE = r"[A-Z][A-Z\d_]*(?:[-:=./|]\S*)?|[a-z\d-]+(?:\|[a-z\d-]+)+"
OPTION = re.compile(rf"(?:(-\w), )?(--[\w-]+)(?: ({VALUE})(?= |$))?")
# Operands that no file completes.
NOT_FILES = {"OPTIONS", "SCOPE", "TOOL", "HASH", "ID", "NAME", "COMMAND", "CMD", "ARGUMENT", "URL"}


@dataclass
class Option:
    name: str
    short: str
    value: str
    summary: str


@dataclass
class Block:
    """A paragraph, and the indented list that may follow it."""

    text: str = ""
    items: list[tuple[str, str]] = field(default_factory=list)
    forms: list[str] = field(default_factory=list)


@dataclass
class Command:
    name: str
    summary: str
    usage: list[str]
    blocks: list[Block]

    @property
    def forms(self) -> list[str]:
        """Each way to call it, without the remark that may follow."""
        forms = self.usage + [form for block in self.blocks for form in block.forms]
        return [form.partition("  ")[0] for form in forms]

    @property
    def options(self) -> list[Option]:
        found: dict[str, Option] = {}
        for term, summary in (item for block in self.blocks for item in block.items):
            if term.startswith("-"):
                for short, name, value in OPTION.findall(term):
                    found.setdefault(name, Option(name, short, value, summary))
        for form in self.forms:
            for short, name, value in OPTION.findall(re.sub(r"\S+\.\.\.|[][]", " ", form)):
                found.setdefault(name, Option(name, short, value, ""))
        found.setdefault("--help", Option("--help", "-h", "", "print this help"))
        return list(found.values())

    @property
    def operands(self) -> list[str]:
        rests = (" ".join(re.sub(r"[][()]", " ", form).split()[2:]) for form in self.forms)
        return [word for rest in rests for word in re.findall(r"\w+", OPTION.sub("", rest))]

    @property
    def words(self) -> list[str]:
        """Operands that are typed as they stand."""
        return sorted({word for word in self.operands if word.islower()})

    @property
    def takes_files(self) -> bool:
        return any(word.isupper() and word not in NOT_FILES for word in self.operands)

    @property
    def takes_command(self) -> bool:
        return any(re.search(r"-- [A-Z]", form) for form in self.forms)


@dataclass
class Program:
    version: str
    description: str
    commands: list[Command]
    presets: list[str]


def split_item(line: str) -> tuple[str, str]:
    """A long option leaves only one space before its summary."""
    option = OPTION.match(line)
    if option and not line[option.end() :].startswith(","):
        return option[0], line[option.end() :].strip()
    term, _, summary = line.partition("  ")
    return term, summary.strip()


def parse_blocks(paragraph: str) -> list[Block]:
    blocks = [Block()]
    for line in paragraph.splitlines():
        block, text = blocks[-1], line.strip()
        indent = len(line) - len(line.lstrip())
        if indent == 0 and (block.items or block.forms):
            blocks.append(Block(text))
        elif indent == 0:
            block.text = f"{block.text} {text}".strip()
        elif indent > 2 and block.items:
            term, summary = block.items[-1]
            block.items[-1] = term, f"{summary} {text}".strip()
        elif text.startswith("callgate "):
            block.forms.append(text)
        else:
            block.items.append(split_item(text))
    return blocks


def parse(name: str, summary: str, text: str) -> Command:
    usage, *paragraphs = text.strip().split("\n\n")
    if not usage.startswith("Usage: callgate"):
        raise ValueError(f"the help of '{name}' does not begin with 'Usage: callgate'")
    forms = [line.strip() for line in usage.removeprefix("Usage:").splitlines()]
    return Command(name, summary, forms, [b for p in paragraphs for b in parse_blocks(p)])


def read(binary: str) -> Program:
    def ask(*arguments: str) -> str:
        return subprocess.check_output([binary, *arguments], text=True)

    top = parse("callgate", "", ask("--help"))
    listed = [item for block in top.blocks for item in block.items]
    return Program(
        version=ask("--version").split()[1],
        description=top.blocks[0].text,
        commands=[parse(name, summary, ask(name, "--help")) for name, summary in listed],
        presets=re.findall(r"(?m)^[a-z][\w-]*", ask("presets")),
    )
