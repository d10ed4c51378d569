"""The actions that make an image's layers."""

load(":actions.bzl", "run_step")

visibility("//...")

def _layer(ctx, name, step, spec, inputs, more_outputs = [], **kwargs):
    stem = "{}/{}".format(ctx.label.name, name)
    layer = struct(
        blob = ctx.actions.declare_file(stem + ".tar.gz"),
        descriptor = ctx.actions.declare_file(stem + ".descriptor.json"),
        listing = ctx.actions.declare_file(stem + ".files.jsonl"),
    )
    outputs = {"blob": layer.blob, "descriptor": layer.descriptor, "listing": layer.listing}
    spec = spec | {"name": name, "outputs": {role: file.path for role, file in outputs.items()}}
    run_step(ctx, ctx.executable._layer, step, spec, inputs, outputs.values() + more_outputs, **kwargs)
    return layer

def _package_layer(ctx, planned, python, files_of, used_patterns):
    packages = planned["packages"]
    spec = {
        "packages": [
            {"name": p["name"], "paths": [file.path for file in files_of[p["label"]]], "prune": p["prune"]}
            for p in packages
        ],
        "python": python,
        "used_patterns": used_patterns.path,
    }
    return _layer(
        ctx,
        planned["name"],
        "packages",
        spec,
        [file for package in packages for file in files_of[package["label"]]],
        [used_patterns],
        mnemonic = "PackLayer",
        progress_message = "Packing layer " + planned["name"],
    )

def _base_layers(ctx, plan, base, base_listing):
    """The base's own layers, and ours that hides what the stack replaces."""
    layers = []
    for number, (blob, fields) in enumerate(zip(base.blobs, plan["base_descriptors"])):
        descriptor = ctx.actions.declare_file("{}/base-{}.descriptor.json".format(ctx.label.name, number))
        ctx.actions.write(descriptor, json.encode(fields | {"name": "base"}))
        layers.append(struct(blob = blob, descriptor = descriptor))
    return layers + [_layer(
        ctx,
        "replaced",
        "whiteouts",
        {"base": base.spec, "base_listing": base_listing.path, "python": plan["python"]},
        base.blobs,
        [base_listing],
        mnemonic = "ReadBase",
        progress_message = "Reading the base of " + ctx.attr.image,
    )]

def _system_layer(ctx, plan, files_of, below):
    debs = [files_of[label][0] for label in plan["debs"]]
    keys = {source["key"]: files_of[source["key"]][0] for source in plan["apt_sources"] if source["key"]}
    return _layer(
        ctx,
        "dpkg",
        "system",
        {
            "apt_sources": [source | {"key": source["key"] and keys[source["key"]].path} for source in plan["apt_sources"]],
            "debs": [deb.path for deb in debs],
            "layers": [{"blob": layer.blob.path, "descriptor": layer.descriptor.path} for layer in below],
        },
        debs + keys.values() + [file for layer in below for file in (layer.blob, layer.descriptor)],
        mnemonic = "ConfigureDebs",
        progress_message = "Configuring {} debs".format(len(debs)),
    )

def _top_layer(ctx, plan, listings, used_patterns):
    return _layer(
        ctx,
        "top",
        "top",
        plan["top"] | {
            "listings": {part: [file.path for file in files] for part, files in listings.items()},
            "used_patterns": [file.path for file in used_patterns],
        },
        [file for files in listings.values() for file in files] + used_patterns,
        mnemonic = "TopLayer",
        progress_message = "Checking that no two packages own one path",
    )

def image_layers(ctx, plan, files_of, base):
    """Registers the actions for all of a plan's layers.

    Args:
      ctx: the rule's context.
      plan: the stack's plan.
      files_of: the files of each package, by its label in the plan.
      base: the result of `base_inputs`.

    Returns:
      The layers, bottom first. Each has a blob and a descriptor.
    """
    base_listings = [ctx.actions.declare_file(ctx.label.name + "/base.files.jsonl")] if base.spec else []
    below = _base_layers(ctx, plan, base, base_listings[0]) if base.spec else []
    system, python, used_patterns = [], [], []
    for planned in plan["layers"]:
        used_patterns.append(ctx.actions.declare_file("{}/{}.pruned.json".format(ctx.label.name, planned["name"])))
        (system if planned["system"] else python).append(_package_layer(ctx, planned, plan["python"], files_of, used_patterns[-1]))
    configured = [_system_layer(ctx, plan, files_of, below + system)] if system else []
    parts = {"dpkg": configured, "python": python, "system": system}
    listings = {part: [layer.listing for layer in layers] for part, layers in parts.items()}
    top = _top_layer(ctx, plan, listings | {"base": base_listings}, used_patterns)
    return below + system + configured + python + [top]
