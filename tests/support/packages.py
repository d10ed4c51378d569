"""Makes small packages with the standard library, independently of the code under test."""

import hashlib
import io
import json
import tarfile
import zipfile

import zstandard

from verlforge.core.lockfile import LockedFile


def tar(files, compression=""):
    """`files` maps names to bytes, or to a dict of TarInfo fields with optional `content`."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as archive:
        for name, spec in files.items():
            fields = dict(spec) if isinstance(spec, dict) else {"content": spec}
            content = fields.pop("content", b"")
            info = tarfile.TarInfo(name)
            info.size = len(content)
            for field, value in fields.items():
                setattr(info, field, value)
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def symlink(target):
    return {"type": tarfile.SYMTYPE, "linkname": target}


def wheel(folder, name, version="1.0", files=None, requires=(), tag="py3-none-any"):
    info = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    members = {
        **(files or {}),
        f"{info}/METADATA": metadata + "".join(f"Requires-Dist: {r}\n" for r in requires),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    members[f"{info}/RECORD"] = "".join(f"{member},,\n" for member in members)
    path = folder / f"{name}-{version}-{tag}.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in members.items():
            archive.writestr(zipfile.ZipInfo(member), content, zipfile.ZIP_DEFLATED)
    return path


def deb(folder, name, files, fields="", version="1", postinst=None):
    """Leaves a copy of the control file beside it."""
    control = f"Package: {name}\nVersion: {version}\nArchitecture: amd64\n{fields}".encode()
    scripts = {"./postinst": {"content": postinst.encode(), "mode": 0o755}} if postinst else {}
    members = {
        "debian-binary": b"2.0\n",
        "control.tar.gz": tar({"./control": control, **scripts}, "gz"),
        "data.tar.xz": tar(files, "xz"),
    }
    path = folder / f"{name}_{version}_amd64.deb"
    path.with_suffix(".control").write_bytes(control)
    with path.open("wb") as output:
        output.write(b"!<arch>\n")
        for member, content in members.items():
            output.write(f"{member:16}{0:<12}{0:<6}{0:<6}{644:<8}{len(content):<10}`\n".encode())
            output.write(content + b"\n" * (len(content) % 2))
    return path


def conda(folder, name, files, paths=(), noarch=None):
    info = {
        "info/index.json": {"name": name, "version": "1", "build": "0"},
        "info/paths.json": {"paths": list(paths)},
        "info/link.json": {"noarch": noarch or {}},
    }
    info_tar = tar({member: json.dumps(document).encode() for member, document in info.items()})
    path = folder / f"{name}-1-0.conda"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"info-{name}.tar.zst", zstandard.compress(info_tar))
        archive.writestr(f"pkg-{name}.tar.zst", zstandard.compress(tar(files)))
    return path


def locked(name, kind="wheel", version="1.0", content=b"", **fields):
    defaults = {
        "path": f"{name}/{name}-{version}.whl",
        "size": len(content),
        "sha256": hashlib.sha256(content or f"{name}{version}".encode()).hexdigest(),
    }
    return LockedFile(kind, name, version, **defaults | fields)
