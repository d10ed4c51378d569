"""Checks an image's size and its number of layers."""

from collections.abc import Iterator

from verlforge.audit.finding import IMAGE, Finding, Note, Result
from verlforge.audit.subject import Subject


def check_budget(subject: Subject) -> Iterator[Result]:
    layers, settings = subject.image.layers, subject.settings
    if len(layers) > settings.max_layers:
        cause = f"there are {len(layers)}, and the budget is {settings.max_layers}"
        yield Finding("budget", IMAGE, "layers", cause, "merge layers, or raise `max_layers`.")
    size = sum(layer.size for layer in layers) / 1e9
    if settings.max_size_gb is None:
        yield Note("budget", "", f"its size of {size:.2f} GB, because there is no budget for it")
    elif size > settings.max_size_gb:
        cause = f"it is {size:.2f} GB, and the budget is {settings.max_size_gb:g} GB"
        fix = "see what takes the space with the audit's --space option, or raise `max_size_gb`."
        yield Finding("budget", IMAGE, "size", cause, fix)
