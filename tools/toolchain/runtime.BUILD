package(default_visibility = ["//visibility:public"])

exports_files(["bin/python3.12"])

filegroup(
    name = "files",
    srcs = ["bin/bwrap"] + glob(
        [
            "lib/*.so.*",
            "lib/python3.12/**",
        ],
        exclude = [
            "**/__pycache__/**",
            "lib/libpython*",
            "lib/python3.12/config-*/**",
            "lib/python3.12/ensurepip/**",
            "lib/python3.12/idlelib/**",
            "lib/python3.12/lib2to3/**",
            "lib/python3.12/test/**",
            "lib/python3.12/tkinter/**",
            "lib/python3.12/turtledemo/**",
        ],
    ),
)
