"""The targets that run verl's tests."""

load("@bazel_skylib//rules:write_file.bzl", "write_file")
load("@verlforge_suites//:plan.bzl", "PLANS")
load(":command.bzl", "command")
load(":failing.bzl", "failing_target", "failing_test")
load(":plans.bzl", "of_this_repository")
load(":python.bzl", "py_test")
load(":suite_inputs.bzl", "git_source", "test_spec", "tree_part")

visibility("//...")

_MANUAL = ["manual"]
_PUBLIC = ["//visibility:public"]
_VISIBLE_DEVICES = ["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"]
_NO_GPU = "not run: this machine has no AMD or NVIDIA GPU.\nFix: test on one that has, with its driver loaded."
_NO_IMAGE = "not run: this machine has {vendor} GPUs, but {catalog} names no image for them.\nFix: add `{vendor}: STACK` under `images` in that file."

def _spec_name(name):
    """$(rootpath) would quote a name that has a space, and cannot take one that has a bracket."""
    is_plain = all([letter.isalnum() or letter in "+-./_" for letter in name.elems()])
    return (name if is_plain else "hashed/{}".format(hash(name))) + ".spec"

def _test_in_image(plan, name, module, test, image, source, gpus = None, **kwargs):
    """A py_test whose key holds only what this one file needs."""
    in_verlforge, stack = image
    parts = "//images:{}.parts".format(stack)
    spec = _spec_name(name)
    test_spec(
        name = spec,
        image = Label(parts) if in_verlforge else parts,
        own_file = test["file"] if test.get("own") else None,
        settings = json.encode({
            "env_vars": plan["env_vars"],
            "gpus": gpus,
            "source_description": plan["source"]["description"],
            "test": test,
        }),
        tags = _MANUAL,
        tree = [":tree/" + path for path in test.get("tree", [])],
        **source
    )
    py_test(
        name = name,
        data = [spec],
        fixed_args = ["$(rootpath :{})".format(spec)],
        module = "verlforge.testing." + module,
        deps = [Label("//tools/verlforge:testing")],
        **kwargs
    )

def _file_test(plan, test, source):
    # The runner makes its own sandbox, from the shared store that Bazel's would hide.
    tags = ["no-sandbox", "cpu:{}".format(test["cpus"]), "resources:memory:{}".format(test["memory_mb"])]
    if not test["gpus"]:
        tags += _MANUAL if test["slow"] else []
        _test_in_image(plan, test["name"], "runner", test, plan["image_labels"]["cpu"], source, tags = tags, timeout = test["timeout"])
    elif plan["gpus"]["vendor"] in plan["image_labels"]:
        tags += _MANUAL + ["exclusive-if-local", "no-remote-exec", "gpus:{}".format(test["gpus"])]
        image = plan["image_labels"][plan["gpus"]["vendor"]]
        _test_in_image(plan, test["name"], "runner", test, image, source, plan["gpus"], env_inherit = _VISIBLE_DEVICES, tags = tags, timeout = test["timeout"])
    elif plan["gpus"]["vendor"]:
        message = _NO_IMAGE.format(catalog = plan["catalog"], vendor = plan["gpus"]["vendor"])
        failing_test(name = test["name"], message = message, tags = _MANUAL)
    else:
        failing_test(name = test["name"], message = _NO_GPU, tags = _MANUAL)

def _source(plan, name):
    source = plan["source"]
    if source["kind"] == "git":
        git_source(name = name + ".source", commit = source["commit"], url = source["url"], tags = _MANUAL)
        return {"source_archive": name + ".source"}
    return {"source_files": [Label("@verlforge_suites//:checkout")]} if source["kind"] == "checkout" else {}

def _suite(name, tests, tags = [], **kwargs):
    # A test_suite with no tests would stand for every test of the package.
    if not tests:
        tests = [name + ".empty"]
        failing_test(name = tests[0], message = "not run: no test file belongs to this suite.\nFix: list one in ci/suites.yaml.", tags = tags)
    native.test_suite(name = name, tests = tests, tags = tags, **kwargs)

def verl_suites(name):
    """Declares the suites NAME, NAME_slow and NAME_gpu from verl_config.yml and suites.yaml.

    It also declares a test for each file, `models` and `summary`. Call it in `ci/BUILD.bazel`.

    Args:
      name: the CPU suite's name.
    """
    plan = of_this_repository(PLANS)
    if plan["error"]:
        failing_test(name = name, message = plan["error"])
        failing_test(name = name + "_slow", message = plan["error"], tags = _MANUAL, visibility = _PUBLIC)
        failing_test(name = name + "_gpu", message = plan["error"], tags = _MANUAL)
        failing_target(name = "models", message = plan["error"], tags = _MANUAL)
        failing_target(name = "summary", message = plan["error"], tags = _MANUAL)
        return

    for path, part in plan["tree"].items():
        if part["error"]:
            failing_target(name = "tree/" + path, message = part["error"], tags = _MANUAL)
        else:
            tree_part(name = "tree/" + path, ci_cache = plan["ci_cache"], pin = json.encode(part["pin"]), tags = _MANUAL)
    native.filegroup(name = "models", srcs = [":tree/" + path for path in plan["required"]], tags = _MANUAL)

    source = _source(plan, name)
    for test in plan["tests"]:
        _file_test(plan, test, source)
    inventory = {
        "catalog": plan["catalog"],
        "excluded_files": plan["excluded_files"],
        "files": [test["file"] for test in plan["tests"] if not test["own"]],
        "test_dir": plan["test_dir"],
    }
    _test_in_image(plan, "inventory", "inventory", inventory, plan["image_labels"]["cpu"], source, tags = ["no-sandbox"])
    on_cpu = [test for test in plan["tests"] if not test["gpus"]]
    _suite(name, ["inventory"] + [test["name"] for test in on_cpu if not test["slow"]])
    _suite(name + "_slow", [test["name"] for test in on_cpu if test["slow"]], _MANUAL, visibility = _PUBLIC)
    _suite(name + "_gpu", [test["name"] for test in plan["tests"] if test["gpus"]], _MANUAL)

    write_file(name = "summary.plan", out = "summary.json", content = [json.encode(plan)])
    command("summary", "summary", {"spec": "summary.json"}, library = "summary_command")
