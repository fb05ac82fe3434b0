"""Writes the images that the test's node starts with, beside callgate's, into a folder."""

import shutil
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(CHECKOUT / "tools/image"))

import oci  # noqa: E402


def busybox() -> oci.Tree:
    root = oci.Tree()
    root.copy(Path("/bin/busybox"))
    root.links.update({f"/bin/{name}": "busybox" for name in ("cat", "nc", "sh", "sleep")})
    return root


def main() -> None:
    folder = Path(sys.argv[1])
    pause = {"Entrypoint": ["/bin/sh", "-c", "trap exit TERM; sleep 2147483647 & wait"]}
    pause_root = busybox()
    servers_root = busybox()
    for server in ("native", "http-go"):
        servers_root.copy(CHECKOUT / "build/servers" / server, f"/bin/{server}")

    for name, root, config in (("pause", pause_root, pause), ("servers", servers_root, {})):
        image = oci.build(f"localhost/{name}", "test", root, {"Env": ["PATH=/bin"], **config})
        (folder / f"{name}-image.tar").write_bytes(image.archive)
    shutil.copy(CHECKOUT / "build/callgate-image.tar", folder)


if __name__ == "__main__":
    main()
