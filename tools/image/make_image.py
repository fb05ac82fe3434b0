"""Makes callgate's image: the program, what it loads and reads, and their licences."""

import argparse
import os
import re
import subprocess
import tempfile
from pathlib import Path

import debian
import oci

CHECKOUT = Path(__file__).resolve().parents[2]
ZONES = Path("/usr/share/zoneinfo")
# Not this machine's bundle, which may hold its owner's private authorities.
AUTHORITIES = Path("/usr/share/ca-certificates/mozilla")


def stripped(program: Path) -> bytes:
    with tempfile.NamedTemporaryFile() as copy:
        subprocess.run(["strip", "-o", copy.name, program], check=True)
        return Path(copy.name).read_bytes()


def add_zones(root: oci.Tree) -> None:
    for path in ZONES.rglob("*"):
        is_variant = path.relative_to(ZONES).parts[0] in ("posix", "right", "localtime")
        if is_variant or not path.is_file() or not path.read_bytes().startswith(b"TZif"):
            continue
        if path.is_symlink():
            root.links[str(path)] = str(path.resolve())
        else:
            root.copy(path)


def make_root(program: Path) -> oci.Tree:
    root = oci.Tree()
    root.add("/usr/bin/callgate", stripped(program), executable=True)
    root.copy(CHECKOUT / "LICENSE", "/usr/share/doc/callgate/LICENSE")
    libraries = debian.add_libraries(root, program)
    debian.add_papers(root, debian.packages_of(libraries) | {"ca-certificates", "tzdata"})
    add_zones(root)
    authorities = b"".join(path.read_bytes() for path in sorted(AUTHORITIES.glob("*.crt")))
    root.add("/etc/ssl/certs/ca-certificates.crt", authorities)
    root.add("/etc/nsswitch.conf", b"passwd: files\ngroup: files\nhosts: files dns\n")
    root.add("/etc/passwd", b"root:x:0:0::/:/nonexistent\n")
    root.add("/etc/group", b"root:x:0:\n")
    return root


def last_commit() -> tuple[str, int]:
    """Its hash and time; empty and 0 outside a git checkout."""
    if not (CHECKOUT / ".git").exists():
        return "", 0
    revision, time_s = debian.output("git", "-C", CHECKOUT, "log", "-1", "--format=%H %ct").split()
    return revision, int(time_s)


def make_image(program: Path, name: str) -> oci.Image:
    version = debian.output(program, "--version").split()[-1]
    revision, time_s = last_commit()
    time_s = int(os.environ.get("SOURCE_DATE_EPOCH") or time_s)
    labels = {
        "title": "callgate",
        "description": "Holds MCP tool calls in the kernel and refuses the bad ones",
        "licenses": "Apache-2.0",
        "version": version,
        "revision": revision,
        "created": oci.timestamp(time_s),
    }
    config = {
        "Entrypoint": ["/usr/bin/callgate"],
        "Cmd": ["--help"],
        "Env": ["PATH=/usr/bin"],
        "Labels": {f"org.opencontainers.image.{key}": text for key, text in labels.items() if text},
    }
    repository, tag = re.split(r":(?=[^/]*$)|$", name, maxsplit=1)
    return oci.build(repository, tag or version, make_root(program), config, time_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--name", default="localhost/callgate", help="with a tag, or the version's")
    parser.add_argument("--root", action="store_true", help="write only the files, as a plain tar")
    parser.add_argument("program", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()

    program = arguments.program.resolve()
    if arguments.root:
        arguments.output.write_bytes(make_root(program).tar(0))
        return
    image = make_image(program, arguments.name)
    arguments.output.write_bytes(image.archive)
    print(
        f"{arguments.output}: {len(image.archive) / 1e6:.1f} MB, "
        f"{image.unpacked_bytes / 1e6:.1f} MB unpacked, {image.digest}"
    )


if __name__ == "__main__":
    main()
