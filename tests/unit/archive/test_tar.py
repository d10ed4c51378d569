import io
import tarfile

from hypothesis import example, given, settings
from hypothesis import strategies as st

from verlforge.archive.entry import EPOCH, Entry, Kind
from verlforge.archive.tar import header

NAMES = st.builds(
    str.__mul__, st.sampled_from("aaaé"), st.sampled_from([1, 49, 50, 54, 99, 100, 101])
)
PATHS = st.lists(NAMES, min_size=1, max_size=4).map("/".join)
IDS = st.sampled_from([0, 0, 1000, 8**7 - 1, 8**7])


@settings(max_examples=300)
@given(PATHS, st.sampled_from(Kind), PATHS, IDS, IDS, st.sampled_from([0, 5, 8**11 - 1, 8**11]))
@example(f"{'a' * 155}/{'b' * 100}", Kind.FILE, "a", 0, 0, 0)
@example(f"{'a' * 156}/{'b' * 99}", Kind.FOLDER, "a", 0, 0, 0)
def test_tarfile_reads_back_every_field_of_a_header(path, kind, target, uid, gid, size):
    target = target if kind in (Kind.SYMLINK, Kind.HARDLINK) else ""
    size = size if kind is Kind.FILE else 0
    block = header(Entry(path, kind, 0o4750, size, target=target, uid=uid, gid=gid))
    with tarfile.open(fileobj=io.BytesIO(block), mode="r:") as archive:
        read = archive.firstmember
    assert (read.name, read.linkname, read.size, read.mode) == (path, target, size, 0o4750)
    assert (read.uid, read.gid, read.mtime, read.isdir()) == (uid, gid, EPOCH, kind is Kind.FOLDER)
    if len(path) < 100 and len(block) == tarfile.BLOCKSIZE:
        assert block == read.tobuf(tarfile.USTAR_FORMAT)
