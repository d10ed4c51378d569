"""Notes whether this machine can run a registry and a Docker daemon."""

def _docker_services_impl(repository_ctx):
    repository_ctx.getenv("PATH")
    programs = ["docker-registry", "dockerd", "skopeo"]
    is_root = repository_ctx.execute(["id", "-u"]).stdout.strip() == "0"
    usable = is_root and all([repository_ctx.which(program) for program in programs])
    repository_ctx.file("BUILD.bazel")
    repository_ctx.file("services.bzl", "NEEDS_DOCKER = {}\n".format([] if usable else ["@platforms//:incompatible"]))

docker_services = repository_rule(
    doc = "As `target_compatible_with`, NEEDS_DOCKER makes Bazel report a test as skipped.",
    implementation = _docker_services_impl,
    local = True,
)
