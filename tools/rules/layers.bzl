"""The actions that make an image's layers."""

load(":actions.bzl", "run_step")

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

def _package_layer(ctx, planned, files_of, used_patterns):
    packages = planned["packages"]
    spec = {
        "packages": [
            {"name": p["name"], "paths": [file.path for file in files_of[p["label"]]], "prune": p["prune"]}
            for p in packages
        ],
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

def _system_layer(ctx, plan, files_of, deb_layers):
    debs = [files_of[label][0] for label in plan["debs"]]
    return _layer(
        ctx,
        "dpkg",
        "system",
        {
            "apt": plan["apt"],
            "debs": [deb.path for deb in debs],
            "layers": [{"blob": layer.blob.path, "descriptor": layer.descriptor.path} for layer in deb_layers],
        },
        debs + [file for layer in deb_layers for file in (layer.blob, layer.descriptor)],
        mnemonic = "ConfigureDebs",
        progress_message = "Configuring {} debs".format(len(debs)),
    )

def _top_layer(ctx, plan, package_layers, system_layer, used_patterns):
    listings = [layer.listing for layer in package_layers]
    return _layer(
        ctx,
        "top",
        "top",
        plan["top"] | {
            "package_listings": [listing.path for listing in listings],
            "system_listing": system_layer.listing.path,
            "used_patterns": [file.path for file in used_patterns],
        },
        listings + [system_layer.listing] + used_patterns,
        mnemonic = "TopLayer",
        progress_message = "Checking that no two packages own one path",
    )

def image_layers(ctx, plan, files_of):
    """Registers the actions for all of a plan's layers.

    Args:
      ctx: the rule's context.
      plan: the stack's plan.
      files_of: the files of each package, by its label in the plan.

    Returns:
      The layers, bottom first. Each has a blob, a descriptor and a listing.
    """
    system, python, used_patterns = [], [], []
    for planned in plan["layers"]:
        used_patterns.append(ctx.actions.declare_file("{}/{}.pruned.json".format(ctx.label.name, planned["name"])))
        (system if planned["system"] else python).append(_package_layer(ctx, planned, files_of, used_patterns[-1]))
    configured = _system_layer(ctx, plan, files_of, system)
    return system + [configured] + python + [_top_layer(ctx, plan, system + python, configured, used_patterns)]
