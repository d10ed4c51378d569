"""Helps macros to read what the planner wrote."""

load("@verlforge_stacks//:settings.bzl", "SHARED_PACKAGE")

visibility("//...")

# buildifier: disable=unnamed-macro
def of_this_repository(by_repository):
    """`by_repository` has an entry `main`, and `verlforge` if that is another repository."""
    return by_repository["verlforge" if native.repo_name() else "main"]

def shared_label(name):
    """The full label of a shared target, which a plan names as `:NAME`."""
    return SHARED_PACKAGE + name
