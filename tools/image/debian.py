"""Takes a program's libraries, and the papers of their packages, from this Debian system."""

import re
import subprocess
from pathlib import Path

from oci import Tree

LOADER = "/lib64/ld-linux-x86-64.so.2"
LIBRARY_FOLDER = "/usr/lib/x86_64-linux-gnu"
COMMON_LICENSES = Path("/usr/share/common-licenses")


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def add_libraries(root: Tree, *programs: Path) -> set[Path]:
    """Returns the files that it took."""
    listing = output("ldd", *programs)
    if missing := re.findall(r"(\S+) => not found", listing):
        raise SystemExit(f"image: cannot find the libraries {', '.join(missing)}")
    sources = {
        f"{LIBRARY_FOLDER}/{name}": path for name, path in re.findall(r"(\S+) => (/\S+)", listing)
    }
    sources[LOADER] = LOADER
    for path, source in sources.items():
        root.copy(Path(source), path)
    return {Path(source).resolve() for source in sources.values()}


def packages_of(files: set[Path]) -> set[str]:
    # A package may know its file as /lib/x, although /lib is a link to /usr/lib.
    names = {name for file in files for name in (str(file), str(file).removeprefix("/usr"))}
    found = subprocess.run(["dpkg-query", "--search", *names], capture_output=True, text=True)
    owners = {
        Path(path).resolve(): package
        for package, path in re.findall(r"(?m)^([^\s:]+)(?::\w+)?: (/.*)$", found.stdout)
    }
    if strays := sorted(str(file) for file in files if file not in owners):
        raise SystemExit(f"image: no Debian package, so no licence, for {', '.join(strays)}")
    return {owners[file] for file in files}


def add_papers(root: Tree, packages: set[str]) -> None:
    """Each package's licence, and its version where vulnerability scanners look for it."""
    fields = ("Package", "Status", "Architecture", "Source", "Version")
    paragraph = "".join(f"{name}: ${{{name}}}\\n" for name in fields) + "\\n"
    for status in output("dpkg-query", "-W", "-f", paragraph, *packages).split("\n\n")[:-1]:
        package = status.split()[1]
        root.add(
            f"/var/lib/dpkg/status.d/{package}", f"{status}\n".replace("Source: \n", "").encode()
        )
        root.copy(Path(f"/usr/share/doc/{package}/copyright"))
    for text in COMMON_LICENSES.iterdir():
        if text.is_symlink():
            root.links[str(text)] = str(text.readlink())
        else:
            root.copy(text)
    root.copy(Path("/etc/debian_version"))
    root.add(
        "/etc/os-release", re.sub(rb"(?m)^\w+_URL=.*\n", b"", Path("/etc/os-release").read_bytes())
    )
