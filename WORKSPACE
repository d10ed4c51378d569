workspace(name = "verlforge")

load("//tools/rules:repositories.bzl", "verlforge_repositories")

verlforge_repositories()

register_toolchains("//tools/toolchain:all")

load("//tests:e2e/services.bzl", "docker_services")

docker_services(name = "verlforge_docker")

load("//tests:e2e/shipped.bzl", "shipped_data")

shipped_data(name = "verlforge_shipped")
