package(default_visibility = ["//visibility:public"])

filegroup(
    name = "actionlint",
    srcs = ["bin/actionlint"],
)

filegroup(
    name = "buildifier",
    srcs = ["bin/buildifier"],
)

filegroup(
    name = "crane",
    srcs = ["bin/crane"],
)
