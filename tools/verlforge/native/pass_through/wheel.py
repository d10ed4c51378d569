"""Builds a package from parts of the split source, and puts the real Python into its wheel."""

import base64
import hashlib
import zipfile
from dataclasses import replace

from verlforge.archive.entry import read_chunks
from verlforge.archive.tree import TreeWriter
from verlforge.core.errors import UserError
from verlforge.core.host.settings import load_settings
from verlforge.native import shim
from verlforge.native.build_root import BuildRoot
from verlforge.native.normal_wheel import replace_files
from verlforge.native.pass_through.split import read_part, real_contents, unpack
from verlforge.native.pass_through.stand_ins import EXCLUDE_FIX, MARK, blaming_stand_ins
from verlforge.native.wheel import link_or_compile, pack_files, pack_wheel
from verlforge.plan.pass_through_specs import BuildPartsSpec, FillWheelSpec
from verlforge.sandbox.store import Store

# The wheel is compressed when it is normalised, so setuptools need not do that too.
_STORE_ONLY = (
    f"printf '[bdist_wheel]\\ncompression = stored\\n' > {shim.STATE}/setup.cfg\n"
    f'export DIST_EXTRA_CONFIG="${{DIST_EXTRA_CONFIG-{shim.STATE}/setup.cfg}}"'
)


def build_parts(spec: BuildPartsSpec) -> None:
    build = spec.build
    if not build.install:
        build = replace(build, prepare=[*build.prepare, _STORE_ONLY])
    with Store(load_settings()) as store:
        root = BuildRoot(store, build.root, build.source.origin)
        unpack(root, spec.parts)
        if spec.bytecode:
            TreeWriter(root.tmp).write(read_part(spec.bytecode))
        with blaming_stand_ins():
            link_or_compile(root, build, spec.objects)
        (pack_files if build.install else pack_wheel)(root, spec.output)


def fill_wheel(spec: FillWheelSpec) -> None:
    [draft] = spec.draft.glob("*.whl")
    real, contents = real_contents(spec.python), {}
    sizes = set(map(len, real))
    with zipfile.ZipFile(draft) as wheel:
        records = [name for name in wheel.namelist() if name.endswith(".dist-info/RECORD")]
        lists = {name: wheel.read(name) for name in records if name.count("/") == 1}
        for info in wheel.infolist():
            if not _has_mark(wheel, info):
                continue
            old = wheel.read(info) if info.file_size in sizes else b""
            listed = [name for name, text in lists.items() if _record_ending(old) in text]
            # A back end rewrites the first line of a script, which a stand-in does not have.
            if old not in real or not listed or ".data/scripts/" in info.filename:
                raise UserError(
                    f"{spec.origin}: the wheel's {info.filename} is not a plain copy of the file "
                    "that `build.pass_through` matches.",
                    EXCLUDE_FIX,
                )
            contents[info.filename] = real[old]
            record = lists[listed[0]]
            lists[listed[0]] = record.replace(_record_ending(old), _record_ending(real[old]), 1)
    spec.output.mkdir(exist_ok=True)
    replace_files(draft, contents | lists, spec.output / draft.name)


def _has_mark(wheel: zipfile.ZipFile, info: zipfile.ZipInfo) -> bool:
    with wheel.open(info) as stream:
        tail = b""
        for chunk in read_chunks(stream):
            if MARK in tail + chunk:
                return True
            tail = chunk[-len(MARK) :]
    return False


def _record_ending(content: bytes) -> bytes:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
    return b",sha256=%s,%d\n" % (digest, len(content))
