"""Writes an OCI image archive of one layer. The same files and time give the same bytes."""

import gzip
import hashlib
import io
import json
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

MEDIA_TYPE = "application/vnd.oci.image."
PLATFORM = {"architecture": "amd64", "os": "linux"}


@dataclass
class Tree:
    """Files that root owns, by their absolute paths."""

    files: dict[str, tuple[bytes, int]] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)

    def add(self, path: str, content: bytes, *, executable: bool = False) -> None:
        self.files[path] = (content, 0o755 if executable else 0o644)

    def copy(self, source: Path, path: str | None = None) -> None:
        executable = bool(source.stat().st_mode & 0o100)
        self.add(path or str(source), source.read_bytes(), executable=executable)

    def tar(self, time_s: int) -> bytes:
        leaves = self.files.keys() | self.links.keys()
        folders = {str(folder) for path in leaves for folder in PurePosixPath(path).parents[:-1]}
        out = io.BytesIO()
        with tarfile.open(fileobj=out, mode="w") as archive:
            for path in sorted(leaves | folders):
                member = tarfile.TarInfo(path.removeprefix("/"))
                content, member.mode = self.files.get(path, (b"", 0o755))
                member.mtime, member.size = time_s, len(content)
                if path in folders:
                    member.type = tarfile.DIRTYPE
                elif path in self.links:
                    member.type, member.linkname = tarfile.SYMTYPE, self.links[path]
                archive.addfile(member, io.BytesIO(content))
        return out.getvalue()


@dataclass
class Image:
    archive: bytes
    digest: str
    unpacked_bytes: int


def digest_of(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def encode(document: object) -> bytes:
    return json.dumps(document, sort_keys=True, separators=(",", ":")).encode()


def timestamp(time_s: int) -> str:
    return datetime.fromtimestamp(time_s, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def build(name: str, tag: str, root: Tree, config: Mapping[str, object], time_s: int = 0) -> Image:
    layout = Tree()

    def blob(kind: str, content: bytes) -> dict[str, object]:
        digest = digest_of(content)
        layout.add("/blobs/" + digest.replace(":", "/"), content)
        return {"mediaType": MEDIA_TYPE + kind, "digest": digest, "size": len(content)}

    layer = root.tar(time_s)
    settings = {
        **PLATFORM,
        "created": timestamp(time_s),
        "config": config,
        "rootfs": {"type": "layers", "diff_ids": [digest_of(layer)]},
    }
    manifest = encode(
        {
            "schemaVersion": 2,
            "mediaType": MEDIA_TYPE + "manifest.v1+json",
            "config": blob("config.v1+json", encode(settings)),
            "layers": [blob("layer.v1.tar+gzip", gzip.compress(layer, 6, mtime=0))],
        }
    )
    names = {"org.opencontainers.image.ref.name": tag, "io.containerd.image.name": f"{name}:{tag}"}
    entry = {**blob("manifest.v1+json", manifest), "platform": PLATFORM, "annotations": names}
    layout.add("/index.json", encode({"schemaVersion": 2, "manifests": [entry]}))
    layout.add("/oci-layout", encode({"imageLayoutVersion": "1.0.0"}))
    return Image(layout.tar(time_s), digest_of(manifest), len(layer))
