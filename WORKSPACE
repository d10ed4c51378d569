workspace(name = "verlforge")

load("//:repositories.bzl", "verlforge_repositories")

verlforge_repositories()

load("//tests:e2e/services.bzl", "docker_services")

docker_services(name = "verlforge_docker")

load("//tests:e2e/shipped.bzl", "shipped_data")

shipped_data(name = "verlforge_shipped")
