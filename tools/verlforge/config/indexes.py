"""The `indexes` key of a stack: Python indexes beside the default one."""

from verlforge.config.fields import Url
from verlforge.config.yaml_file import Model


class Index(Model):
    url: Url
    packages: list[str]
    """Shell patterns of names. Only these packages come from this index, and only from it."""
