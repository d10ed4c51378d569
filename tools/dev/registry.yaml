# The modules of //tools:registry. `versions` are those that Bazel 7.7.1, Bazel 9.0.0 and verlforge
# ask for. `debian` is a set of the tools' lock and one of its debs; `files` are stand-ins.
bazel_skylib:
  versions: ["1.7.1"]
  debian: [rules, bazel-skylib]
  folder: debian/usr/share/bazel/tools/skylib
  module: |
    bazel_dep(name = "platforms", version = "0.0.10")
    bazel_dep(name = "rules_license", version = "0.0.3")
platforms:
  versions: ["0.0.7", "0.0.9", "0.0.10", "1.0.0"]
  debian: [platforms, bazel-platforms]
  folder: debian/usr/share/bazel/tools/platforms
  module: |
    bazel_dep(name = "rules_license", version = "0.0.3")
    use_repo(use_extension("//host:extension.bzl", "host_platform"), "host_platform")
rules_license:
  versions: ["0.0.3", "1.0.0"]
  files:
    rules/BUILD: ""
    rules/license.bzl: |
      def license(name, **_kwargs):
          native.filegroup(name = name, applicable_licenses = [])
rules_cc:
  versions: ["0.0.11", "0.2.14"]
  files:
    cc/BUILD: ""
    cc/cc_library.bzl: |
      def cc_library(name, **_kwargs):
          native.filegroup(name = name)
rules_shell:
  versions: ["0.6.1"]
  files:
    shell/BUILD: ""
    shell/sh_binary.bzl: |
      def sh_binary(name, srcs = [], **_kwargs):
          native.filegroup(name = name, srcs = srcs)
abseil-cpp: {versions: ["20250814.1"]}
apple_support: {versions: ["1.23.1", "1.24.2"]}
bazel_features: {versions: ["1.30.0"]}
buildozer: {versions: ["7.1.2", "8.2.1"]}
protobuf: {versions: ["3.19.6", "33.4"]}
rules_apple: {versions: ["4.1.0"]}
rules_java: {versions: ["7.6.5", "9.0.3"]}
rules_proto: {versions: ["4.0.0"]}
rules_python: {versions: ["0.22.1", "1.7.0"]}
rules_swift: {versions: ["3.1.2"]}
zlib: {versions: ["1.3.1.bcr.3", "1.3.1.bcr.5"]}
