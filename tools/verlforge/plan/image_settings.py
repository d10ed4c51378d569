"""Turns a stack's variables, labels, files and links into the settings of its image."""

from verlforge.config.definition import Definition
from verlforge.plan.image_specs import ImageSettings
from verlforge.plan.native import BuildPlanner
from verlforge.plan.variables import expand, extended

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

    def expand(self, text: str) -> str:
        return expand(text, self._builds.variables, self._definition.stack_file)

    def top_layer(self) -> dict[str, object]:
        stack = self._stack
        return {
            "files": {self.expand(path): text for path, text in stack.files.items()},
            "links": {self.expand(path): self.expand(to) for path, to in stack.links.items()},
            "workdir": self.expand(stack.workdir or "/"),
            "search_path": self._env()["PATH"],
        }

    def _env(self) -> dict[str, str]:
        definition, variables = self._definition, self._builds.variables
        env = self._builds.search_paths() | ({} if self._stack.base else _SYSTEM_ENV)
        for folder, recipe in definition.recipes.items():
            env = extended(env, recipe.image_env, variables, definition.recipe_file(folder))
        return extended(env, self._stack.env, variables, definition.stack_file)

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
            **stack.labels,
        }
        return ImageSettings(
            Env=[f"{name}={value}" for name, value in self._env().items()],
            Labels={name: value for name, value in labels.items() if value},
            WorkingDir=stack.workdir and self.expand(stack.workdir),
            Cmd=stack.cmd,
        )
