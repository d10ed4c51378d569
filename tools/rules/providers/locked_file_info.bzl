"""Defines LockedFileInfo."""

visibility("//...")

LockedFileInfo = provider(
    doc = "A file that a lock pins.",
    fields = {
        "file": "The downloaded File.",
        "sha256": "Its hash, which the download has checked.",
    },
)
