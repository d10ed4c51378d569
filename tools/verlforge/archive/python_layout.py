"""Where Python lives in a root."""

from dataclasses import dataclass

from verlforge.archive.entry import Entry, file_entry


@dataclass(frozen=True)
class PythonLayout:
    """Paths are relative to the root of the file system."""

    prefix: str = "opt/conda"
    version: str = "3.12"
    site: str = ""
    """This and `program` are set for a base image's Python, whose layout may not be conda's."""
    program: str = ""

    @property
    def scripts(self) -> str:
        return f"{self.prefix}/bin"

    @property
    def library(self) -> str:
        return f"{self.prefix}/lib/python{self.version}"

    @property
    def site_packages(self) -> str:
        return self.site or f"{self.library}/site-packages"

    @property
    def interpreter(self) -> str:
        """This path is absolute, because a script's first line needs that."""
        return f"/{self.program}" if self.program else f"/{self.scripts}/python{self.version}"

    @property
    def search_path(self) -> str:
        return f"/{self.scripts}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

    def console_script(self, name: str, module: str, function: str) -> Entry:
        from installer.scripts import Script  # It is slow, and `.run` needs none.

        _, content = Script(name, module, function, "console").generate(self.interpreter, "posix")
        return file_entry(f"{self.scripts}/{name}", content, 0o755)
