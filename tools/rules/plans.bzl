"""Finds the plans of the repository whose BUILD file is being read."""

load("@verlforge_stacks//:plans.bzl", "PLANS")

visibility("//...")

# buildifier: disable=unnamed-macro
def of_this_repository(by_repository):
    """`by_repository` has an entry `main`, and `verlforge` if that is another repository."""
    return by_repository["verlforge" if native.repo_name() else "main"]

# buildifier: disable=unnamed-macro
def stack_plans():
    return of_this_repository(PLANS)

# buildifier: disable=unnamed-macro
def plans_that_borrow(folder):
    """The main repository's stacks that use this package of verlforge's, by their targets' names."""
    plans = PLANS["main"].items() if native.repo_name() else []
    return {"main/" + name: plan for name, plan in plans if folder in plan.get("borrowed", [])}
