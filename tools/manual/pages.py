"""The manual pages: callgate(1), and one for each command."""

import re

from helps import Block, Command, Program


def escape(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-")
    text = re.sub(r"`([^`]+)`", r"\\fB\1\\fR", text)
    text = re.sub(r"(?<!\w)'([^']*)'(?!\w)", r"\\(aq\1\\(aq", text)
    return rf"\&{text}" if text.startswith((".", "'")) else text


def as_typed(text: str) -> str:
    """Bold for what is typed as it stands, italics for what is to be replaced."""

    def style(word: re.Match[str]) -> str:
        font = "I" if word[0].isupper() and word[0][0] != "-" else "B"
        return rf"\f{font}{escape(word[0])}\fR"

    return re.sub(r"[\w-]+", style, text)


def sentences(text: str) -> list[str]:
    return [escape(part) for part in re.split(r"(?<=\.) (?=[A-Z])", text) if part]


def forms(lines: list[str]) -> list[str]:
    result = []
    for line in lines:
        form, _, remark = line.partition("  ")
        result += [".br", as_typed(form)]
        if remark:
            result += [".RS 4", escape(remark.strip()), ".RE"]
    return result[1:]


def block_lines(block: Block) -> list[str]:
    lines = [".PP", *sentences(block.text)] if block.text else []
    if block.forms:
        lines += [".RS 4", *forms(block.forms), ".RE"]
    for term, summary in block.items:
        lines += [".TP", as_typed(term), *sentences(summary)]
    return lines


def section(title: str, lines: list[str]) -> list[str]:
    return [f".SH {title}", *lines[lines[0] == ".PP" :]] if lines else []


def header(name: str, summary: str, program: Program, date: str) -> list[str]:
    title = f'.TH {name.upper()} 1 {date} "callgate {program.version}" "callgate manual"'
    return [title, ".nh", ".ad l", ".SH NAME", rf"{escape(name)} \- {escape(summary)}"]


def command_page(program: Program, command: Command, date: str) -> str:
    sections: dict[str, list[str]] = {"DESCRIPTION": [], "OPTIONS": [], "EXIT STATUS": []}
    for block in command.blocks:
        if block.text.startswith("Exit status:"):
            title, text = "EXIT STATUS", block.text.removeprefix("Exit status:").strip()
        elif block.text in ("", "Options:") and block.items and block.items[0][0][0] == "-":
            title, text = "OPTIONS", ""
        else:
            has_options = any(term.startswith("-") for term, _ in block.items)
            title, text = "OPTIONS" if has_options else "DESCRIPTION", block.text
        sections[title] += block_lines(Block(text, block.items, block.forms))

    lines = header(f"callgate-{command.name}", command.summary, program, date)
    lines += section("SYNOPSIS", forms(command.usage))
    for title, content in sections.items():
        lines += section(title, content)
    return "\n".join([*lines, ".SH SEE ALSO", ".BR callgate (1)", ""])


def main_page(program: Program, date: str, closing: str) -> str:
    lines = header("callgate", "stop bad MCP tool calls before they run", program, date)
    lines += section("SYNOPSIS", forms(["callgate COMMAND [OPTIONS]", "callgate --help|--version"]))
    lines += section("DESCRIPTION", sentences(program.description))
    lines.append(".SH COMMANDS")
    for command in program.commands:
        lines += [".TP", rf".BR callgate\-{command.name} (1)", escape(command.summary)]
    return "\n".join([*lines, closing])
