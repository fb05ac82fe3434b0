"""Completion for bash, zsh and fish."""

import re
import shlex
from enum import Enum

from helps import Command, Option, Program


class Kind(Enum):
    """How each shell completes such a value: compgen's option, zsh's function, fish's options."""

    FILE = "-f", "_files", "-rF"
    DIRECTORY = "-d", "_files -/", "-xa '(__fish_complete_directories)'"
    USER = "-u", "_users", "-xa '(__fish_complete_users)'"
    PROCESS = """-W "$(cd /proc && echo [0-9]*)" """, "_pids", "-xa '(__fish_complete_pids)'"
    OTHER = "", " ", "-x"


Value = Kind | list[str]


def value_of(program: Program, option: Option) -> Value:
    by_name: dict[str, Value] = {
        "--preset": program.presets,
        "--user": Kind.USER,
        "--pid": Kind.PROCESS,
    }
    if option.name in by_name:
        return by_name[option.name]
    if option.value.islower():
        return option.value.split("|")
    summary = option.summary.replace(" (default)", "")
    if choices := re.match(r"([\w-]+, )*[\w-]+ or [\w-]+(?=,| \(|$)", summary):
        return re.split(", | or ", choices[0])
    if re.search(r"FILE|PATH|\.\w", option.value):
        return Kind.FILE
    return Kind.DIRECTORY if option.value == "DIR" else Kind.OTHER


def operand_of(program: Program, command: Command) -> Value:
    words = program.presets if command.name == "presets" else command.words
    return words or (Kind.FILE if command.takes_files else Kind.OTHER)


def brief(summary: str) -> str:
    return re.split(r"; | \(default|\. ", summary)[0]


BASH = """\
_callgate_offer() {
    [[ $1 != -[fd] ]] || compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen "$@" -- "$cur")
}

# Completes what follows `--` as a command line of its own.
_callgate_delegate() {
    local i
    for ((i = 2; i < COMP_CWORD; i++)); do
        [[ ${COMP_WORDS[i]} == -- ]] || continue
        if declare -F _command_offset >/dev/null; then
            _command_offset $((i + 1))
        elif ((i + 1 == COMP_CWORD)); then
            _callgate_offer -c
        else
            _callgate_offer -f
        fi
        return 0
    done
    return 1
}

_callgate() {
    local cur=${COMP_WORDS[COMP_CWORD]} prev=${COMP_WORDS[COMP_CWORD - 1]}
    COMPREPLY=()
    # Bash makes three words of --option=value.
    if [[ $cur == = ]]; then
        cur=
    elif [[ $prev == = ]]; then
        prev=${COMP_WORDS[COMP_CWORD - 2]}
    fi
    if ((COMP_CWORD == 1)); then
        _callgate_offer -W '@COMMANDS@ --help --version'
        return
    fi
    case ${COMP_WORDS[1]} in
@CASES@
    esac
}

complete -F _callgate callgate
"""


def bash_action(value: Value) -> str:
    how = value.value[0].strip() if isinstance(value, Kind) else f"-W '{' '.join(value)}'"
    return f"_callgate_offer {how} ;;" if how else ";;"


def bash(program: Program) -> str:
    cases = []
    for command in program.commands:
        names = [option.name for option in command.options]
        operand = operand_of(program, command)
        cases.append(f"    {command.name})")
        if command.takes_command:
            cases.append("        _callgate_delegate && return")
        cases.append('        case "$prev $cur" in')
        for option in command.options:
            if option.value:
                cases.append(f"        '{option.name} '*) {bash_action(value_of(program, option))}")
        cases.append(f"        *' -'*) {bash_action(names)}")
        cases.append(f"        *) {bash_action(names if operand == Kind.OTHER else operand)}")
        cases += ["        esac", "        ;;"]
    commands = " ".join(command.name for command in program.commands)
    return BASH.replace("@COMMANDS@", commands).replace("@CASES@", "\n".join(cases))


ZSH = """\
#compdef callgate

local -a subcommands=(
@COMMANDS@
)

if ((CURRENT == 2)); then
    _describe command subcommands -- '(--help --version)'
    return
fi
shift words
((CURRENT--))
local command=$words[1] separator=$words[(i)--]

case $command in
@CASES@
esac
"""

ZSH_DELEGATE = """\
    if ((separator < CURRENT)); then
        shift $separator words
        ((CURRENT -= separator))
        _normal
        return
    fi"""


def zsh_action(value: Value) -> str:
    return value.value[1] if isinstance(value, Kind) else f"({' '.join(value)})"


def zsh_spec(program: Program, option: Option) -> str:
    summary = re.sub(r"([][:\\])", r"\\\1", brief(option.summary))
    if not option.value:
        return f"{option.name}[{summary}]"
    value = option.value.replace(":", r"\:")
    return f"*{option.name}=[{summary}]:{value}:{zsh_action(value_of(program, option))}"


def zsh(program: Program) -> str:
    cases = []
    for command in program.commands:
        specs = [zsh_spec(program, option) for option in command.options]
        if (operand := operand_of(program, command)) != Kind.OTHER:
            specs.append(f"*:operand:{zsh_action(operand)}")
        cases.append(f"{command.name})")
        if command.takes_command:
            cases.append(ZSH_DELEGATE)
        cases += [" \\\n        ".join(["    _arguments", *map(shlex.quote, specs)]), "    ;;"]
    commands = (f"    {shlex.quote(f'{c.name}:{c.summary}')}" for c in program.commands)
    return ZSH.replace("@COMMANDS@", "\n".join(commands)).replace("@CASES@", "\n".join(cases))


FISH = """\
function __callgate_in
    set -l words (commandline -opc)
    test "$words[2]" = $argv[1]
end

function __callgate_delegate
    set -l words (commandline -opc)
    set -l separator (contains -i -- -- $words); or return
    set -e words[1..$separator]
    complete -C (string join -- ' ' (string escape -- $words) (commandline -ct))
end

complete -c callgate -f
complete -c callgate -n __fish_is_first_arg -l help -d 'list the commands'
complete -c callgate -n __fish_is_first_arg -l version -d 'print the version'"""


def fish_quote(text: str) -> str:
    return "'" + re.sub(r"(['\\])", r"\\\1", text) + "'"


def fish_action(value: Value) -> str:
    return value.value[2] if isinstance(value, Kind) else f"-xa '{' '.join(value)}'"


def fish(program: Program) -> str:
    lines = [FISH]
    for command in program.commands:
        summary = fish_quote(command.summary)
        lines.append(
            f"\ncomplete -c callgate -n __fish_is_first_arg -a {command.name} -d {summary}"
        )
        start = f"complete -c callgate -n '__callgate_in {command.name}'"
        for option in command.options:
            short = f" -s {option.short[1]}" if option.short else ""
            action = f" {fish_action(value_of(program, option))}" if option.value else ""
            summary = fish_quote(brief(option.summary))
            lines.append(f"{start}{short} -l {option.name[2:]}{action} -d {summary}")
        if command.takes_command:
            lines.append(f"{start} -a '(__callgate_delegate)'")
        if (operand := operand_of(program, command)) != Kind.OTHER:
            lines.append(f"{start} {fish_action(operand)}")
    return "\n".join(lines) + "\n"
