load("@verlforge//tools/rules:python.bzl", "py_library")

# tools/verlforge/importing/parsers.py finds shfmt beside the Python package.
py_library(
    name = "parsers",
    srcs = ["bin/shfmt"] + glob(["site-packages/dockerfile_parse/*.py"]),
    imports = ["site-packages"],
    visibility = ["//visibility:public"],
)
