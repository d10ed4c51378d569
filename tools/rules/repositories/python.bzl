"""Runs verlforge's Python from repository rules."""

visibility("//...")

def canonical(label):
    """Spells one of verlforge's labels so that any repository can use it."""
    return str(Label("//:BUILD.bazel")).partition("//")[0] + label

def _sources(repository_ctx):
    return repository_ctx.path(Label("//tools:BUILD.bazel")).dirname

def watch_modules(repository_ctx, *packages):
    """Reruns the rule when a module of `core` or of these packages changes.

    Args:
      repository_ctx: the repository rule's context.
      *packages: folders of tools/verlforge.
    """
    top = _sources(repository_ctx).get_child("verlforge")
    for folder in [top.get_child(package) for package in ("core", "core/host") + packages]:
        for file in folder.readdir(watch = "no"):
            if file.basename.endswith(".py"):
                repository_ctx.watch(file)

def watch_folders(repository_ctx, *folders):
    """Reruns the rule when one of these top folders changes, in the workspace or in verlforge.

    Args:
      repository_ctx: the repository rule's context.
      *folders: their names. They need not exist.
    """
    for top in [repository_ctx.workspace_root, _sources(repository_ctx).dirname]:
        for folder in folders:
            path = top.get_child(folder)
            (repository_ctx.watch_tree if path.exists else repository_ctx.watch)(path)

def _run(repository_ctx, command, search_path, variables = {}, **kwargs):
    environment = variables | {"PYTHONHOME": "", "PYTHONPATH": ":".join([str(path) for path in search_path])}
    result = repository_ctx.execute(command, environment = environment, timeout = 3600, **kwargs)
    if result.return_code != 0:
        fail("\n" + result.stderr)
    return result.stdout

def installed_tools(repository_ctx, name):
    """Installs one group of locked tools with the machine's own Python.

    Args:
      repository_ctx: the repository rule's context.
      name: a set of tools/toolchain/lock.json, or `packages`.

    Returns:
      The folder that holds them.
    """
    python = repository_ctx.which("python3")
    if not python:
        fail("\nerror: there is no python3 on PATH.\nFix: install Python 3.9 or later, with pip.")
    repository_ctx.watch(Label("//tools/toolchain:" + ("requirements.txt" if name == "packages" else "lock.json")))
    for variable in ["HOME", "VERLFORGE_CACHE", "XDG_CACHE_HOME"]:
        repository_ctx.getenv(variable)
    repository_ctx.report_progress("Installing locked tools: " + name)
    command = [python, "-B", "-m", "verlforge.download.toolchain.install_command", name]
    folder = repository_ctx.path(_run(repository_ctx, command, [_sources(repository_ctx)]).strip())

    # Someone may empty the cache folder.
    repository_ctx.watch(folder)
    return folder

def run_module(repository_ctx, module, *arguments):
    """Runs a module of verlforge with the locked Python and packages.

    Args:
      repository_ctx: the repository rule's context.
      module: the module's name.
      *arguments: its command line.

    Returns:
      What it printed, decoded from JSON.
    """
    python = installed_tools(repository_ctx, "runtime").get_child("bin", "python3")
    return _run_locked(repository_ctx, python, installed_tools(repository_ctx, "packages"), module, arguments)

def _run_locked(repository_ctx, python, packages, module, arguments, variables = {}, **kwargs):
    # Compiling the modules would take longer than running them.
    bytecode = repository_ctx.path(".").dirname.dirname.get_child("verlforge-bytecode")
    variables = variables | {"PYTHONDONTWRITEBYTECODE": ""}
    command = [python, "-X", "pycache_prefix={}".format(bytecode), "-s", "-P", "-m", module] + list(arguments)
    return json.decode(_run(repository_ctx, command, [_sources(repository_ctx), packages], variables, **kwargs))

SOURCES_ATTRIBUTE = {"sources": attr.string(doc = "The source set, unless VERLFORGE_SOURCES names one.", default = "default")}

def run_planner(repository_ctx, module, *arguments):
    """Runs a module of `plan` in the main workspace, and watches the files that it has read.

    Args:
      repository_ctx: the context of a rule that has SOURCES_ATTRIBUTE.
      module: the module's name.
      *arguments: its command line.

    Returns:
      The plan.
    """
    watch_modules(repository_ctx, "archive", "config", "config/requirements", "download", "plan", "sandbox")
    variables = {"VERLFORGE_SOURCES": repository_ctx.getenv("VERLFORGE_SOURCES") or repository_ctx.attr.sources}

    # Planning follows every edit, and these repositories know the tools without starting the installer.
    python = repository_ctx.path(Label("@verlforge_runtime//:bin/python3.12"))
    packages = repository_ctx.path(Label("@verlforge_pypi//:BUILD.bazel")).dirname.get_child("site-packages")
    plan = _run_locked(repository_ctx, python.realpath, packages.realpath, module, arguments, variables, working_directory = str(repository_ctx.workspace_root))
    for path in [repository_ctx.path(name) for name in plan.pop("watched", [])]:
        repository_ctx.watch(path)
        if path.is_dir:
            path.readdir(watch = "yes")
    return plan
