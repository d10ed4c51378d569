"""Says who requires a package of a lock, and what holds it at its version."""

import difflib
import functools
from collections.abc import Callable, Iterator, Sequence

from packaging.utils import canonicalize_name

from verlforge.config.definition import BYTECODE_SET
from verlforge.config.locked_base import LockedBase
from verlforge.config.removal import name_in
from verlforge.core.errors import UserError
from verlforge.core.lockfile import BASE_SET, IMAGE_SET, KEYS_SET
from verlforge.lock.chains import chains
from verlforge.lock.context import Upgrade
from verlforge.lock.holders import Facts, indented, listed
from verlforge.lock.locked_image import LockedImage, Package

_MAX_CHAINS = 20
_KINDS = {
    "deb": "a deb",
    "conda": "a conda package",
    "wheel": "a wheel",
    "sdist": "a wheel that is built from its sdist",
    "git": "a wheel that is built from git",
    "native": "a native package",
    "base": "a package of the base image",
}
_SETS = {
    "build": "the build root of {}",
    "downloads": "the `downloads` of the build of {}",
    "sources": "the `sources` of the build of {}",
    BYTECODE_SET: "the root that compiles bytecode",
    KEYS_SET: "the signing keys of apt",
    BASE_SET: "the record of the base image",
}


class Why:
    """`upgrading` gives the command that upgrades the packages with these names, or all."""

    def __init__(self, image: LockedImage, upgrading: Callable[[Sequence[str]], str]) -> None:
        self._image, self._upgrading = image, upgrading
        self._requirers = functools.cache(image.requirers)

    def answer(self, asked: str) -> Iterator[str]:
        image, name = self._image, canonicalize_name(asked)
        also = [line.name for line in image.lines.under("native") if line.text == asked]
        found = [
            package
            for package in image.packages
            if {name, *also} & {canonicalize_name(package.name), *image.pip_names(package)}
        ]
        for number, package in enumerate(found):
            yield from [""] * bool(number)
            yield from self._describe(package)
        if not found:
            yield from self._outside_the_image(asked, name)

    def _describe(self, package: Package) -> Iterator[str]:
        others = [n for n in self._image.pip_names(package) if n != canonicalize_name(package.name)]
        alias = f", which pip knows as {', '.join(others)}" if others else ""
        title = f"{package.name} {package.version}".strip()
        yield f"{title} is in the image as {_KINDS[package.kind]}{alias}."
        yield "\nWho requires it:"
        yield from indented(self._chains(package))
        yield "\nWhat holds its version:"
        yield from indented(self._holders(package))

    def _chains(self, package: Package) -> Iterator[str]:
        asked_by = self._image.asked_by
        found = chains(package, self._requirers, lambda each: any(asked_by(each)))
        for chain in found[:_MAX_CHAINS]:
            for source in asked_by(chain[-1]):
                yield " <- ".join([*self._shown(chain), str(source)])
        shown = {each for chain in found[:_MAX_CHAINS] for each in chain}
        rest = {
            each.name for c in found[_MAX_CHAINS:] for each in (c[1], c[-1]) if each not in shown
        }
        if rest:
            yield f"These require it too: {', '.join(sorted(rest))}."
        if not found:
            yield "No line of the stack leads to it."
            if requirers := [each.name for each in self._requirers(package)]:
                yield f"In the lock, it is required by {listed(requirers)}."

    def _shown(self, chain: Sequence[Package]) -> Iterator[str]:
        """A native package that requires the first one itself is shown with its file."""
        files = dict(self._image.definition.native_names())
        for position, each in enumerate(chain):
            is_direct = position == 1 and each.kind == "native"
            yield f"{each.name} ({files[each.name]})" if is_direct else each.name

    def _holders(self, package: Package) -> Iterator[str]:
        image, name = self._image, package.name
        details = image.files[package].details if package in image.files else {}
        if package.kind == "deb":
            yield from self._of_deb(name)
        elif package.kind == "conda":
            yield from self._of_resolved(image.conda, name)
            if image.pip_names(package):
                yield "Wheels get conda's version. To choose another one, list it under `conda`."
        elif package.kind == "base":
            yield (
                "The base image holds it. To replace it, list another version under `wheels`, or "
                "under `overrides` for torch and triton."
            )
        elif package.kind == "native":
            yield from self._of_native(name)
        elif "url" in details:
            keys = ("wheels", "dependencies")
            urls = [line for line in image.lines.naming(name, *keys) if "@" in line.text]
            yield from [f"The stack has {line}." for line in urls] or [
                f"It is required by its URL, {details['url']}."
            ]
        elif name in image.wheels.versions:
            yield from self._of_resolved(image.wheels, name)
        else:
            yield "The stack now takes it from elsewhere, so the next lock replaces it."
        if details.get("commit", "") and not details["commit"].startswith(details["revision"]):
            yield (
                f"The lock keeps {details['revision']} at the commit {details['commit'][:12]}. "
                f"{self._upgrading([name])} takes the commit that it names now."
            )

    def _of_native(self, name: str) -> Iterator[str]:
        definition = self._image.definition
        for folder, recipe in definition.recipes.items():
            if recipe.source.name == name:
                yield (
                    f"Its recipe, {definition.recipe_file(folder)}, names the source. Give another "
                    f"`source` there, or under `recipes.{folder}` in the stack."
                )
                if where := definition.changed_by.get(folder):
                    yield f"The recipe is changed at {where}."
                return
        yield f"The project states its own version, in {dict(definition.native_names())[name]}."

    def _of_deb(self, name: str) -> Iterator[str]:
        relations, lines = self._image.deb_relations, self._image.lines
        together = [name]  # A deb moves only together with those that bound its version.
        for each in together:
            bounding = (r.requirer.name for r in relations.get(each, ()) if r.upper_bound)
            together += [other for other in dict.fromkeys(bounding) if other not in together]
        for relation in relations.get(name, ()):
            if relation.upper_bound:
                yield f"`{relation.upper_bound}` is required by {relation.requirer.name}."
        pins = [line for n in together for line in lines.naming(n, "debs") if "=" in line.text]
        yield from (f"The stack has {line}." for line in pins)
        if not pins:
            only = "Only the lock holds it. " * (together == [name])
            yield f"{only}{self._upgrading(together)} takes a newer version if its suite has one."

    def _of_resolved(self, facts: Facts, name: str) -> Iterator[str]:
        version = facts.versions[name]
        newest = facts.newest([name]).get(name, version)
        if not facts.is_newer(newest, version):
            yield "There is no newer release for the image's Python."
            yield from (f"The stack has {line}." for line in facts.limits(name))
            return
        yield f"The newest release is {newest}."
        with_requirers = [name, *(n for n in facts.requirers.get(name, ()) if n in facts.versions)]
        for names in dict.fromkeys([(name,), tuple(with_requirers), ()]):
            reached = facts.after(Upgrade(not names, frozenset(names))).get(name, version)
            if facts.is_newer(reached, version):
                move = f"{self._upgrading(names)} moves it to {reached}."
                if names == (name,):
                    yield f"Only the lock holds it. {move}"
                    yield from facts.holders(name, newest) if reached != newest else ()
                else:
                    yield from [*facts.holders(name, newest), move]
                return
        yield from facts.holders(name, newest)

    def _outside_the_image(self, asked: str, name: str) -> Iterator[str]:
        image, places = self._image, dict[tuple[str, str, str], list[str]]()
        for set_name, files in sorted(image.lock.sets.items()):
            kind, _, build = set_name.partition(":")
            for file in files if set_name != IMAGE_SET else ():
                pip_names = map(name_in, file.details.get("provides", "").split())
                if name in (canonicalize_name(file.name), *pip_names):
                    key = (file.kind, file.name, file.version)
                    places.setdefault(key, []).append(_SETS.get(kind, set_name).format(build))
        if not places:
            raise self._absent(asked, name)
        yield f"{asked} is not among the image's packages."
        for (kind, locked_name, version), sets in places.items():
            yield f"\n{kind} {locked_name} {version} is only in:"
            yield from indented(sets)
        names = sorted({locked_name for _, locked_name, _ in places})
        yield f"\n{self._upgrading(names)} takes the newest version that is allowed there."

    def _absent(self, asked: str, name: str) -> UserError:
        image = self._image
        known = {file.name for files in image.lock.sets.values() for file in files} | {
            *image.python
        }
        close = difflib.get_close_matches(name[:100], known, n=5, cutoff=0.75)
        close += sorted(each for each in known if name in each and each not in close)
        fix = f"did you mean {listed(close)}?" if close else "check the package's name."
        cause = " The lock does not list the base's own debs." * bool(LockedBase.of(image.lock))
        if excluded := image.lines.naming(name, "exclude"):
            cause = f" It is left out by {excluded[0]}, under `exclude`."
            fix = "take it off that list if you want it."
        elif where := image.definition.removed.get(name):
            cause, fix = f" It is taken out at {where}.", "take it off that list if you want it."
        elif lines := image.lines.naming(name, "debs", "conda", "wheels", "native"):
            cause = f" The stack has {lines[0]}."
            fix = "lock the stack, and check that a marker on that line does not rule it out."
        return UserError(f"the lock has no package named {asked}.{cause}", fix)
