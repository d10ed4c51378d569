"""Turns a stack's variables, labels and other settings into the configuration of its image."""

import functools
import re
from collections.abc import Iterator, Mapping

from verlforge.config.definition import Definition
from verlforge.config.positions import Positions
from verlforge.plan.image_specs import ImageSettings, StampedLabel
from verlforge.plan.native import BuildPlanner
from verlforge.plan.variables import expand, expand_path, extended

_SYSTEM_ENV = {
    "LANG": "C.UTF-8",
    "DEBIAN_FRONTEND": "noninteractive",
    # This makes conda's OpenSSL follow `update-ca-certificates`, as the rest of the system does.
    "SSL_CERT_FILE": "/etc/ssl/certs/ca-certificates.crt",
}


class SettingsPlanner:
    def __init__(self, definition: Definition, builds: BuildPlanner, notice: str) -> None:
        self._definition, self._stack = definition, definition.stack
        self._builds, self._notice = builds, notice
        self.positions = Positions(definition)

    def expand(self, text: str, where: str = "") -> str:
        return expand(text, self._builds.variables, where or self._definition.stack_file)

    def path(self, text: str, where: str) -> str:
        return expand_path(text, self._builds.variables, where)

    @functools.cached_property
    def workdir(self) -> str | None:
        text = self._stack.workdir
        return text and self.path(text, f"{self.positions.of('workdir')}: workdir")

    @functools.cached_property
    def env(self) -> dict[str, str]:
        definition, variables = self._definition, self._builds.variables
        env = self._builds.search_paths() | ({} if self._stack.base else _SYSTEM_ENV)
        for folder, recipe in definition.recipes.items():
            env = extended(env, recipe.image_env, variables, definition.recipe_file(folder))
        return extended(env, self._stack.env, variables, self._where_in_env)

    def _where_in_env(self, name: str) -> str:
        return f"{self.positions.of('env', name)}: env.{name}"

    def env_with(self, more: Mapping[str, str], where: str) -> dict[str, str]:
        return extended(self.env, more, self._builds.variables, where)

    def warnings(self) -> Iterator[str]:
        for name, text in self._definition.own.env.items():
            itself = re.compile(rf"(?<!\$)\${name}(?!\w)")
            if itself.search(text) and len(itself.findall(self.env[name])) >= text.count(
                f"${name}"
            ):
                yield (
                    f"{self._where_in_env(name)}: {name} has no earlier value, so `${name}` stays "
                    "in the image as it is written. Remove it from the value."
                )

    def stamped_labels(self) -> dict[str, StampedLabel]:
        return {
            name: StampedLabel(text, self.positions.of("stamped_labels", name))
            for name, text in self._stack.stamped_labels.items()
        }

    def config(self) -> ImageSettings:
        stack, base = self._stack, self._builds.base
        labels = {
            "org.opencontainers.image.title": self._definition.name,
            "org.opencontainers.image.description": stack.description,
            "org.opencontainers.image.base.name": stack.base.image if stack.base else "",
            "org.opencontainers.image.base.digest": base.config.version if base else "",
            "verlforge.vendor": stack.vendor,
            "verlforge.architectures": ",".join(stack.architectures),
            "verlforge.notice": self._notice,
        }
        volumes = [
            self.path(path, f"{self.positions.of('volumes', number)}: volumes")
            for number, path in enumerate(stack.volumes)
        ]
        return ImageSettings(
            Env=[f"{name}={value}" for name, value in self.env.items()],
            Labels={name: value for name, value in labels.items() if value} | stack.labels,
            WorkingDir=self.workdir,
            Cmd=[] if stack.cmd is None and stack.entrypoint is not None else stack.cmd,
            Entrypoint=stack.entrypoint,
            User=stack.user,
            ExposedPorts={port: {} for text in stack.expose for port in _ports(text)} or None,
            Volumes={path: {} for path in volumes} or None,
            StopSignal=stack.stop_signal,
        )


def _ports(text: str) -> list[str]:
    numbers, _, protocol = text.lower().partition("/")
    first, _, last = numbers.partition("-")
    return [f"{port}/{protocol or 'tcp'}" for port in range(int(first), int(last or first) + 1)]
