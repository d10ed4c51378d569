"""Checks the actions that each rule declares. Nothing is downloaded or built."""

load("//tools/rules:assembly.bzl", "image_digest", "image_layout", "image_parts")
load("//tools/rules:download.bzl", "locked_file")
load("//tools/rules:layers.bzl", "base_layers", "dpkg_layer", "package_layer", "top_layer")
load("//tools/rules:native_build.bzl", "native_build", "source_check")
load("//tools/rules:preflight.bzl", "barrier", "requirements_check")
load("//tools/rules:recipe.bzl", "built_package", "recipe_files")
load("//tools/rules:root.bzl", "base_image", "build_root")
load("//tools/rules:supply.bzl", "image_materials", "image_sbom")
load(":analysis/actions_test.bzl", "actions_test")

def _declare_subjects():
    def declare(rule, name, **kwargs):
        rule(name = "subject/" + name, tags = ["manual"], **kwargs)

    for file in ["a.deb", "b.tar.gz", "c.json"]:
        record = {"kind": "deb", "path": file, "sha256": "0" * 64, "size": 1}
        declare(locked_file, file, record = json.encode(record))
    deb, archive, config = "subject/a.deb", "subject/b.tar.gz", "subject/c.json"
    declare(base_image, "base", config = config, blobs = [archive], order = [0, 0])
    declare(build_root, "root", packages = [deb])
    declare(recipe_files, "recipe", srcs = ["pytest.bzl", "moved.bzl"])
    build = {"archive": archive, "memory_mb": 1, "origin": "p/package.yaml", "recipe": "subject/recipe", "root": "subject/root"}
    declare(native_build, "sharded", patches = ["pytest.bzl"], shards = 2, **build)
    declare(native_build, "split", pass_through = ["csrc"], patches = ["pytest.bzl"], shards = 1, **build)
    declare(native_build, "files", install = ["make"], source_in_image = "/src", **build)
    declare(source_check, "check", patches = ["pytest.bzl"], **build)
    declare(requirements_check, "requirements", locked = "{}", origin = "p/package.yaml", source = "subject/check")
    declare(barrier, "downloads", srcs = [config])
    declare(native_build, "gated", shards = 2, waits_for = ["subject/downloads", "subject/requirements"], **build)
    declare(built_package, "copy", build = "subject/files")
    declare(base_layers, "below", base = "subject/base", descriptors = ["{}", "{}"])
    declare(package_layer, "debs", packages = [deb], settings = "[{}]", system = True)
    declare(dpkg_layer, "dpkg", below = ["subject/debs"], debs = [deb])
    declare(top_layer, "top", below = ["subject/debs"], settings = "{}")
    declare(image_parts, "parts", config = "{}", image = "subject/image", layers = ["subject/debs", "subject/top"])
    declare(image_layout, "layout", parts = "subject/parts")
    declare(image_digest, "digest", parts = "subject/parts")
    declare(image_materials, "materials", materials = "{}")
    declare(image_sbom, "sbom", materials = "subject/materials", parts = "subject/parts")

_SHARDED = ["RecordBuild", "CompileShard", "CompileShard", "BuildWheel"]
_SPLIT = ["SplitSource", "FillBundles", "RecordBuild", "CompileShard", "FillWheel", "BuildWheel"]

_CASES = {
    "a_copy_compiles_nothing": ("copy", ["CopyBuild", "CopyBuild"], "", []),
    "a_digest_has_no_action_of_its_own": ("digest", [], "", []),
    "a_download_reads_only_its_program": ("a.deb", ["Fetch"], "Fetch", ["http", "python"]),
    "a_gate_waits_for_the_preflight": ("gated", ["AwaitPreflight"] + _SHARDED, "AwaitPreflight", ["downloads.done", "requirements.checked"]),
    "a_gated_recording_reads_only_the_gate": ("gated", ["AwaitPreflight"] + _SHARDED, "RecordBuild", ["a.deb", "b.tar.gz", "gate", "native", "python", "root.json"]),
    "a_layer_reads_only_its_packages": ("debs", ["PackLayer"], "PackLayer", ["a.deb", "layer", "python"]),
    "a_layout_is_one_action": ("layout", ["ImageLayout"], "", []),
    "a_manifest_reads_no_blob": ("parts", ["CheckLayers", "ImageManifest"], "ImageManifest", ["checked", "descriptor.json", "descriptor.json", "oci", "python"]),
    "a_recording_reads_only_the_listed_files": ("sharded", _SHARDED, "RecordBuild", ["a.deb", "b.tar.gz", "gate", "native", "pytest.bzl", "python", "root.json"]),
    "a_root_runs_nothing": ("root", [], "", []),
    "a_shard_reads_neither_source_nor_patch": ("sharded", _SHARDED, "CompileShard", [".bundle.tar", "a.deb", "python", "root.json", "shard"]),
    "a_source_check_knows_no_image": ("check", ["CheckSource"], "CheckSource", ["a.deb", "b.tar.gz", "preflight", "pytest.bzl", "python", "root.json"]),
    "a_split_recording_reads_only_the_skeleton": ("split", _SPLIT, "RecordBuild", ["a.deb", "native", "python", "root.json", "skeleton.tar.zst"]),
    "a_split_replay_reads_no_python_file": ("split", _SPLIT, "BuildWheel", [".objects.tar", "a.deb", "bytecode.tar.zst", "compiled.tar.zst", "native", "python", "root.json", "skeleton.tar.zst"]),
    "an_sbom_is_one_action": ("sbom", ["ImageSbom"], "", []),
    "dpkg_reads_the_debs_and_their_layers": ("dpkg", ["ConfigureDebs"], "ConfigureDebs", ["a.deb", "descriptor.json", "layer", "layer.tar.gz", "python"]),
    "installed_files_come_with_their_source": ("files", ["BuildFiles", "PatchSource"], "", []),
    "requirements_are_checked_without_the_source": ("requirements", ["CheckRequirements"], "CheckRequirements", ["preflight", "python", "requirements.json"]),
    "the_base_is_read_once": ("below", ["ReadBase"], "ReadBase", ["b.tar.gz", "layer", "python"]),
    "the_materials_of_a_push_read_no_layer": ("materials", ["ImageMaterials"], "ImageMaterials", ["oci", "python"]),
    "the_top_layer_reads_only_listings": ("top", ["TopLayer"], "TopLayer", ["files.jsonl", "layer", "python"]),
}

def rules_test_suite(name):
    """Declares the tests, and a suite of them.

    Args:
      name: the suite's name.
    """
    _declare_subjects()
    tests = ["{}/{}".format(name, case) for case in _CASES] + [name + "/the_flag_compiles_in_place"]
    for test, (subject, mnemonics, reader, reads) in zip(tests, _CASES.values()):
        actions_test(name = test, size = "small", subject = "subject/" + subject, mnemonics = mnemonics, reader = reader, reads = reads)
    actions_test(name = tests[-1], sharded = False, size = "small", subject = "subject/sharded", mnemonics = ["BuildWheel"])
    native.test_suite(name = name, tests = tests)
