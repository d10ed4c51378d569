"""Patching one source file of a sharded package."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from dev.bench import dockerfiles
from dev.bench.checkout import IMAGE, Checkout, scratch_checkout
from dev.bench.measure import Figures, measured
from dev.bench.race import system_keys
from dev.bench.report import FAST, OURS, PIP, Row, at_least, ratio
from dev.bench.services import empty_docker
from verlforge.archive.package import source_entries
from verlforge.archive.tree import TreeWriter
from verlforge.config.definition import Definition, build_set
from verlforge.config.native import THIRD_PARTY
from verlforge.core import process
from verlforge.core.errors import report
from verlforge.download.toolchain.install import installed
from verlforge.lock.context import LockContext
from verlforge.plan.native import build_environment

_FOLDER, _TARGET = "flash_attention", 15
_KERNEL = "csrc/flash_attn/src/flash_fwd_hdim32_bf16_sm80.cu"
_LINE = '#include "namespace_config.h"\n'
# Compiling one unit of N saves less than N times, so a much smaller subset cannot show the target.
_SUBSET = {"head_dims": "32,64,96,128", "dtypes": "bf16"}


@dataclass(frozen=True)
class _Change:
    """A line that no cache has seen."""

    text: str

    def apply_to(self, file: Path) -> None:
        file.write_text(file.read_text().replace(_LINE, _LINE + self.text))

    def add_to(self, recipe: Path, after: str) -> None:
        hunk = f"@@ -4 +4,2 @@\n-{_LINE}+{_LINE}+{self.text}"
        recipe.with_name("bench.patch").write_text(f"--- a/{_KERNEL}\n+++ b/{_KERNEL}\n{hunk}")
        recipe.write_text(recipe.read_text().replace(after, f"{after}, bench.patch"))


def kernel_rows(stack: Definition, subset: bool, bench: LockContext, peers: bool) -> Iterator[Row]:
    change = _Change(f'static_assert(true, "{uuid.uuid4()}");\n')
    settings = _SUBSET if subset else {}
    flags = [f"--//{THIRD_PARTY}/{_FOLDER}:{name}={value}" for name, value in settings.items()]
    target = f"//{THIRD_PARTY}/{_FOLDER}:{stack.name}"
    with scratch_checkout(bench.store.scratch(), {}, *flags) as checkout:
        report(f"Building {target}, which takes hours unless it is cached")
        checkout.bazel("build", target)
        last_patch = stack.recipes[_FOLDER].patches[-1]
        change.add_to(checkout.folder / stack.recipe_file(_FOLDER), last_patch)
        figures = {OURS: _timed(OURS, lambda: checkout.bazel("build", target))}
        if peers:
            env = {f"FLASH_ATTN_{name.upper()}": value for name, value in settings.items()}
            figures |= _peers(stack, checkout, change, env, bench)
    kernels = "the bf16 kernels up to head size 128" if subset else "all kernels"
    yield Row(
        "Patch one kernel",
        f"flash-attention's wheel with {kernels}, after one line is added to a .cu file. Ratios "
        "are of CPU time. The first peer is a fresh runner, whose ccache mount is empty; the fast "
        "one has kept its mount.",
        figures,
        ratio(figures, PIP, "cpu_seconds"),
        f"{_TARGET}x less CPU than {PIP}",
        at_least(ratio(figures, PIP, "cpu_seconds"), _TARGET),
        ratio(figures, FAST, "cpu_seconds"),
    )


def _timed(contender: str, work: Callable[[], object]) -> Figures:
    """Shows the figure at once, since the next one may take hours."""
    report(f"Timing {contender}")
    figures = measured(work)
    report("It took {seconds:g} s and {cpu_seconds:g} CPU-s".format(**figures))
    return figures


def _peers(
    stack: Definition,
    checkout: Checkout,
    change: _Change,
    env: Mapping[str, str],
    bench: LockContext,
) -> dict[str, Figures]:
    """Times the Dockerfiles, on an image with exactly the packages of verlforge's build root."""
    recipe, lock = stack.recipes[_FOLDER], stack.current_lock()
    root = build_set(recipe.source.name)
    checkout.set_image(system_keys(stack), lock.files(root, "deb", "conda", "wheel"))
    context = _context(stack, bench.downloaded(lock.files(root, "sdist"))[0], bench.store.scratch())
    memory_gb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    jobs = max(1, min(len(os.sched_getaffinity(0)), int(memory_gb / recipe.build.memory_gb)))
    env = {**build_environment(stack, lock, _FOLDER), **env}
    (context / "build.sh").write_text(dockerfiles.build_script(recipe.build.prepare, env, jobs))
    figures = {}
    with empty_docker(bench.store.scratch() / "docker") as docker:
        checkout.bazel("run", f"{IMAGE}.load", DOCKER_HOST=docker.host)
        for peer in (PIP, FAST):
            change.apply_to(context / "src" / _KERNEL)
            figures[peer] = _timed(peer, lambda: docker.build(context, dockerfiles.COMPILING, "x"))
    return figures


def _context(stack: Definition, sdist: Path, folder: Path) -> Path:
    recipe, package = stack.recipes[_FOLDER], (THIRD_PARTY / _FOLDER).resolve()
    TreeWriter(folder).write(source_entries(sdist, "src"))
    for patch in recipe.patches:
        process.run(["git", "apply", package / patch], cwd=folder / "src").check(
            f"{patch} does not apply", "install git, or refresh the patch with the `.patch` target."
        )
    (folder / "files").mkdir()
    for file in recipe.build.files:
        shutil.copy(package / file, folder / "files")
    shutil.copytree(installed("ccache"), folder / "ccache", symlinks=True)
    return folder
