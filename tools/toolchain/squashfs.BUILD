package(default_visibility = ["//visibility:public"])

exports_files(["bin/mksquashfs"])

filegroup(
    name = "libraries",
    srcs = glob(["lib/*.so.*"]),
)
