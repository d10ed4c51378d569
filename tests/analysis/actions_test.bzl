"""A test of the actions that a target declares. skylib's analysistest needs a module from GitHub."""

load("//tools/rules:failing.bzl", "test_script")

_ActionsInfo = provider(doc = "A target's own actions.", fields = ["actions"])

def _collect_impl(target, _ctx):
    return [_ActionsInfo(actions = target.actions)]

_collect = aspect(implementation = _collect_impl)

def _set_sharded_impl(_settings, attr):
    return {"//third_party:sharded": attr.sharded}

_set_sharded = transition(implementation = _set_sharded_impl, inputs = [], outputs = ["//third_party:sharded"])

def _actions_test_impl(ctx):
    actions = [action for action in ctx.attr.subject[0][_ActionsInfo].actions if action.mnemonic not in ("FileWrite", "Symlink")]
    checks = [("The actions", ctx.attr.mnemonics, [action.mnemonic for action in actions])]
    for action in actions:
        inputs = action.inputs.to_list()

        # A source file's path, or a variable of the user's, would keep workspaces from sharing.
        checks.append(("The source inputs", [], [file.path for file in inputs if file.is_source or file.owner.repo_name]))
        checks.append(("The other variables", [], [name for name in action.env if not name.startswith("PYTHON")]))
        if action.mnemonic == ctx.attr.reader:
            names = [file.basename.lstrip("0123456789") for file in inputs if not file.basename.endswith(".spec.json")]
            checks.append(("The inputs", ctx.attr.reads, sorted(names)))
    return test_script(ctx, "\n".join(["{} must be {}, not {}.".format(*check) for check in checks if check[1] != check[2]]))

actions_test = rule(
    implementation = _actions_test_impl,
    attrs = {
        "mnemonics": attr.string_list(doc = "The actions that the subject must declare."),
        "reader": attr.string(doc = "One of them."),
        "reads": attr.string_list(doc = "The names of all its inputs."),
        "sharded": attr.bool(default = True),
        "subject": attr.label(aspects = [_collect], cfg = _set_sharded),
    },
    test = True,
)
