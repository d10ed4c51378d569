"""NAME.sqsh and NAME.sif of a small image, read by unsquashfs and run by Apptainer itself."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from support import packages
from support.small_image import SmallImage
from support.tools import AS_ORDINARY_USER, program
from verlforge.oci.cluster.sif import write_sif
from verlforge.oci.cluster.squashfs import write_squashfs
from verlforge.plan.cluster_specs import SifSpec, SquashfsSpec
from verlforge.sandbox.sandbox import Sandbox

ODD = "$(touch ran) `id` ${HOME} 'a' \"b\" \\ \u00e9\nsecond line"
SETTINGS = {
    "Env": ["PATH=/opt/bin:/usr/bin", "PLAIN=a b=c $d", f"ODD={ODD}", "QUOTED='x'", "a.b=c"],
    "Labels": {"team": ODD},
    "Entrypoint": ["/bin/sh", "-c", 'printf "[%s]" "$PWD" "$@"', "it's"],
    "Cmd": ["own $command"],
    "WorkingDir": "/work dir",
    "Volumes": {"/data set": {}},
}
FOLDER = {"type": tarfile.DIRTYPE, "mode": 0o700}


def shell_files():
    """This machine's sh, env and stat, with their libraries."""
    programs = {"bin/sh": "/bin/sh"} | {f"usr/bin/{n}": shutil.which(n) for n in ("env", "stat")}
    libraries = re.findall(
        r"(/\S+) \(", subprocess.check_output(["ldd", *programs.values()], text=True)
    )
    files = programs | {path[1:]: path for path in libraries}
    return {name: {"content": Path(at).read_bytes(), "mode": 0o755} for name, at in files.items()}


def build(folder):
    lower = shell_files() | {"work dir": FOLDER, "gone/file": b"", "etc/passwd": b"app:x:7:7::/:\n"}
    lower |= {"etc/environment": b"OLD=1\n", "changed": b"old", "link": packages.symlink("/x")}
    upper = {".wh.gone": b"", "changed": {"content": b"new", "mode": 0o4700, "uid": 7}}
    upper |= {"same": {"type": tarfile.LNKTYPE, "linkname": "changed"}, "\u00e9" * 120: b"long"}
    image = SmallImage(folder, lower, upper, **SETTINGS)
    image.sqsh, image.sif = folder / "a.sqsh", folder / "a.sif"
    mksquashfs = program("squashfs", "mksquashfs")
    with contextlib.chdir(folder):
        write_squashfs(SquashfsSpec(image.built, mksquashfs, image.sqsh))
    write_sif(SifSpec(image.sqsh, folder / "digest", image.sif))
    return image


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    image = build(tmp_path_factory.mktemp("files"))
    image.root = image.folder / "root"
    unsquashfs = program("squashfs", "unsquashfs")
    subprocess.run([unsquashfs, "-quiet", "-dest", image.root, image.sqsh], check=True)
    image.listing = subprocess.check_output([unsquashfs, "-lln", image.sqsh], text=True)
    return image


def apptainer(*arguments, **env):
    path = program("apptainer", "apptainer")
    env |= dict.fromkeys(("HOME", "APPTAINER_HOME"), os.environ["TEST_TMPDIR"])
    env["PATH"] = f"{path.parent}:{os.defpath}"
    command = [*AS_ORDINARY_USER, path, *arguments]
    result = subprocess.run(command, env=env, capture_output=True, text=True, cwd="/tmp")
    assert result.returncode == 0, result.stderr
    return result.stdout


def variables(text):
    return dict(assignment.split("=", 1) for assignment in text.split("\0") if assignment)


def test_another_folder_umask_and_time_zone_give_the_same_bytes(
    image, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    before = os.umask(0o077)
    try:
        again = build(tmp_path)
    finally:
        os.umask(before)
    assert again.sif.read_bytes() == image.sif.read_bytes()
    assert again.sif.read_bytes().endswith(image.sqsh.read_bytes())
    assert re.findall(r"value of (\w+)|named '(.*)'", capsys.readouterr().err) == [
        ("", "a.b"),
        ("ODD", ""),
        ("QUOTED", ""),
    ]


def test_it_holds_what_a_container_sees_and_anyone_can_read_it(image):
    assert not (image.root / "gone").exists() and not (image.root / ".wh.gone").exists()
    assert (image.root / "changed").read_text() == (image.root / "same").read_text() == "new"
    assert (image.root / ("\u00e9" * 120)).read_text() == "long"
    assert (image.root / "etc/passwd").read_text().startswith("app:")
    assert os.readlink(image.root / "link") == "/x"
    rows = {
        row[-1].removeprefix("squashfs-root"): row[:2]
        for row in (line.split(None, 5) for line in image.listing.splitlines())
    }
    assert {owner for _, owner in rows.values()} == {"0/0"}
    modes = [rows[path][0] for path in ("/changed", "/work dir", "/tmp")]
    assert modes == ["-rwxr-xr-x", "drwxr-xr-x", "drwxrwxrwt"]


def test_enroots_files_follow_its_layout_and_start_the_command(image):
    lines = (image.root / "etc/environment").read_text().splitlines()
    env = dict(line.split("=", 1) for line in lines)
    isolation = {"PYTHONHOME": "", "PYTHONNOUSERSITE": "1", "PYTHONPATH": ""}
    assert env == isolation | {"PATH": "/opt/bin:/usr/bin", "PLAIN": "a b=c $d"}
    assert (image.root / "etc/fstab").read_text() == (
        "${ENROOT_ROOTFS}/data\\040set /data\\040set none x-create=dir,bind,rw,nosuid,nodev\n"
    )
    sandbox = Sandbox([image.root], env=env, uid=4321, gid=4321, read_only=True)
    start = ["/bin/sh", "/etc/rc"]
    assert sandbox.run(start).stdout == "[/work dir][own $command]"
    assert sandbox.run([*start, "a b", ""]).stdout == "[/work dir][a b][]"
    exported = sandbox.run(["/bin/sh", "-c", 'alias exec="env -0 #"\n. /etc/rc']).stdout
    assert (variables(exported)["ODD"], variables(exported)["QUOTED"]) == (ODD, "'x'")


def test_apptainer_runs_the_entry_point_in_the_working_directory(image):
    assert apptainer("run", image.sif) == "[/work dir][own $command]"
    assert apptainer("run", image.sif, "$(a) b", "") == "[/work dir][$(a) b][]"
    assert apptainer("exec", image.sif, "/bin/sh", "-c", "pwd") == "/tmp\n"


def test_apptainer_gives_the_images_variables_and_not_the_hosts_python(image):
    host = {"PLAIN": "host", "PYTHONPATH": "/home/me/lib", "PYTHONHOME": "/home/me", "KEPT": "1"}
    env = variables(apptainer("exec", image.sif, "env", "-0", **host))
    assert (env["ODD"], env["PLAIN"]) == (ODD, "a b=c $d")
    assert env["PATH"].startswith("/opt/bin:/usr/bin:")  # Apptainer adds the usual folders.
    assert (env["PYTHONNOUSERSITE"], env["KEPT"]) == ("1", "1")
    assert not env.get("PYTHONPATH") and not env.get("PYTHONHOME")
    assert env["LD_LIBRARY_PATH"] == "/.singularity.d/libs"
    given = ["--env=PLAIN=given", "--env=PYTHONPATH=/job"]
    env = variables(apptainer("exec", *given, image.sif, "env", "-0"))
    assert (env["PLAIN"], env["PYTHONPATH"]) == ("given", "/job")


def test_apptainer_reads_the_labels_and_can_add_to_the_file(image, tmp_path):
    labels = json.loads(apptainer("inspect", "--json", image.sif))["data"]["attributes"]["labels"]
    assert labels == {"team": ODD, "verlforge.digest": image.digest}
    copy = shutil.copy(image.sif, tmp_path)
    apptainer("sif", "add", "--datatype=6", copy, image.folder / "config")
    assert "FS (Squashfs/*System/amd64)" in apptainer("sif", "list", copy)
    assert apptainer("run", copy, "x") == "[/work dir][x]"


def test_apptainers_file_system_answers_when_asked_for_a_files_time_of_birth(image):
    """Rust asks whenever it looks at a file, as safetensors does to load a model."""
    assert apptainer("exec", image.sif, "stat", "--format=%W %s", "/changed").endswith(" 3\n")
