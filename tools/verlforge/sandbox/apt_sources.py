"""apt's settings for one archive, as both the resolver and an image need them."""

from collections.abc import Sequence


def source_stanza(url: str, suites: Sequence[str], components: Sequence[str], keyring: str) -> str:
    """A flat repository has a folder as its suite, and no components."""
    fields = {
        "Types": "deb",
        "URIs": url,
        "Suites": " ".join(suites),
        "Components": " ".join(components),
        "Signed-By": keyring,
    }
    return "".join(f"{name}: {value}\n" for name, value in fields.items() if value)


def key_filename(name: str, key: bytes) -> str:
    """apt tells a key's form by the ending."""
    return f"{name}.asc" if b"-----BEGIN PGP" in key else f"{name}.gpg"
