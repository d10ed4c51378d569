# The tools that this repository runs. After an edit: tools/bazel run //tools:lock -- tools
format: 1
glibc: "2.28"
conda:
  bazel: [bazel=7.7.1]
  bazel_9: [bazel=9]  # For USE_BAZEL_VERSION=9.
  runtime: [python=3.12, bubblewrap]
  programs: [actionlint, buildifier, crane]
  squashfs: [squashfs-tools]  # For NAME.sqsh and NAME.sif.
  cosign: [cosign]  # For signing a push, and //tools:cosign.
  # For //tools:apptainer. The newer libfuse3 3.18 never answers statx, so Rust code would hang.
  apptainer: [apptainer>=1.4, libfuse>=3.10]
  scanners: [oras, syft, trivy]  # The tests read our bills of materials with them.
  ccache: [ccache]  # For the benchmark's peers.
  importing: [dockerfile-parse, go-shfmt, python=3.12]  # The parsers of //tools:import.
debian:
  # Bazel's module registry is not one of the registries that a default build may need.
  rules:
    apt: {suites: [forky]}
    debs: [bazel-rules-cc, bazel-rules-python, bazel-skylib]
  platforms:  # For //tools:registry.
    apt: {suites: [forky]}
    debs: [bazel-platforms]
  apt:
    apt: {suites: [trixie]}
    debs: [apt, debian-archive-keyring, ubuntu-keyring]
    root: true
  docker:  # The benchmark's peers run on it.
    apt: {suites: [sid]}
    debs: [docker-buildx, docker-cli, docker.io, isal, pigz]
    root: true
