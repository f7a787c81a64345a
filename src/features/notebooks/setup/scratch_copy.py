def scratch_copy(plan):
    """Copies what the cells need to a new folder, moves there, and closes the real folders to writes."""
    import base64
    import fnmatch
    import json
    import os
    import re
    import shutil
    import sys
    import tempfile
    import zlib
    from contextlib import suppress

    # The first run's surroundings are kept, since this cell may run again after it has changed them.
    start, real_home = json.loads(
        os.environ.setdefault("SCRATCH_ORIGIN", json.dumps([os.getcwd(), os.path.expanduser("~")]))
    )
    base, writable = plan["scratch"], [os.environ[name] for name in plan.get("writable", ())]
    os.makedirs(base, mode=0o700, exist_ok=True)
    if os.path.islink(base) or os.stat(base).st_uid != os.getuid():
        raise SystemExit(f"{base} belongs to someone else. Replace that path throughout this file.")
    root = os.path.realpath(tempfile.mkdtemp(prefix="run-", dir=base))
    # Where a cell spells out a real path, the export has put this link before it.
    os.symlink(root, root + ".link")
    os.replace(root + ".link", base + "/latest")
    workdir, project = root + plan["workdir"], plan["project"]
    for folder in (plan["workdir"], plan["home"], project or "", "/tmp"):
        os.makedirs(root + folder, exist_ok=True)
    os.chdir(workdir)
    # A session with a view had the project's files in its workdir.
    shown = workdir if plan["view"] else root + project

    def within(path, folder):
        return path == folder or path.startswith(folder.rstrip("/") + "/")

    def matches(name, patterns):
        return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)

    # Each folder that the session could read, with the place where it is on this machine.
    sources = {folder: os.path.realpath(folder) for folder in plan["granted"] if os.path.exists(folder)}
    if project and os.path.isdir(project):
        sources[project] = os.path.realpath(project)
    elif project:
        above = re.match(f"(.*/{re.escape(os.path.basename(project))})(/|$)", start)
        sources[project] = above[1] if above else start
        print(f"The project is not at {project} here, so {sources[project]} stands in for it.")
    names, ends, patterns = set(plan["names"]), set(plan["ends"]), plan["patterns"]
    secret = {kind: re.compile(pattern, re.I | re.M) for kind, pattern in plan["secrets"].items()}
    never = {"node_modules", "site-packages", "__pycache__", ".ipynb_checkpoints", ".git"}
    closed = [os.path.realpath(folder) for folder in (base, *plan["private"])]

    def start_of(path):
        with open(path, encoding="latin1") as file:
            return file.read(65536)

    def is_secret(path):
        name = os.path.basename(path)
        if secret["key_name"].search(name) or any(map(secret["folder"].search, path.split("/"))):
            return True
        if secret["name"].search(path) and not secret["template"].search(name):
            return True
        if secret["registry"].search(name):
            return secret["login"].search(start_of(path))
        return secret["may_hold_key"].search(name) and secret["key"].search(start_of(path))

    def files_in(top, is_project):
        """Nearest first. A link counts as what it leads to, so that no link in the copy leads back."""
        queue: list[tuple[tuple[str, ...], str, tuple[str, ...]]] = [((), top, (top,))]
        found = []
        for parts, folder, above in queue:
            if len(found) + len(queue) > plan["limits"]["searched"]:
                print(f"{top} has too many files to search to the end.")
                break
            for name in sorted(os.listdir(folder)) if os.access(folder, os.R_OK | os.X_OK) else ():
                path = os.path.realpath(os.path.join(folder, name))
                is_open = any(within(path, source) for source in sources.values())
                if name in never or not is_open or path in above or path in closed:
                    continue
                if os.path.isfile(path) and os.access(path, os.R_OK):
                    found.append(((*parts, name), path))
                elif os.path.isdir(path) and not os.path.exists(path + "/pyvenv.cfg"):
                    is_named = name in names or matches(name, patterns)
                    if is_named or is_project or ends.intersection(parts):
                        queue.append(((*parts, name), path, (*above, path)))
        return found, [parts for parts, _, _ in queue]

    def copy(source, target):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        shutil.copy2(source, target)

    def copy_needed(top, target, is_project):
        files, folders = files_in(top, is_project)
        for parts in folders:
            os.makedirs(os.path.join(target, *parts), exist_ok=True)
        for parts, path in files:
            # A module or a settings file that a cell names may name the data.
            stem, extension = os.path.splitext(parts[-1])
            if extension in (".py", ".sh", ".js", ".json", ".toml", ".yaml", ".yml") and (
                names.intersection((stem, *parts))
            ):
                names.update(re.findall(r"[\w.+-]+\.\w+", start_of(path)))

        def is_named(parts):
            is_led_to = "**" in patterns or all(
                part in names or matches(part, patterns) for part in parts[:-1]
            )
            return parts[-1] in names or (is_led_to and matches(parts[-1], set(patterns) - {"**"}))

        # A folder that a cell names is needed whole, unless the cells also name files in it.
        narrowed = {part for parts, _ in files if is_named(parts) for part in parts[:-1]}
        whole = ends - narrowed
        room, most, left_out = plan["limits"]["bytes"], plan["limits"]["files"], []
        for parts, path in sorted(files, key=lambda file: not file[1].endswith(".py")):
            size = os.path.getsize(path)
            is_needed = is_named(parts) or whole.intersection(parts[:-1])
            if not is_needed and not is_project:
                continue
            if not is_needed and (size > min(plan["limits"]["each"], room) or most == 0):
                left_out.append("/".join(parts))
            elif not is_secret(path) and not is_secret(os.path.join(top, *parts)):
                copy(path, os.path.join(target, *parts))
                room, most = (room, most) if is_needed else (room - size, most - 1)
        if left_out:
            print(
                f"Not copied, since no cell names them: {', '.join(left_out[:3])} ({len(left_out)} in all)."
            )

    def copy_repository(source, target):
        """A .git file, the settings and the hooks could all lead git back to the real repository."""
        if os.path.isdir(source) and not os.path.islink(source):
            skipped = shutil.ignore_patterns(
                "config", "config.*", "hooks", "worktrees", "modules", "commondir"
            )
            shutil.copytree(source, target, ignore=skipped, ignore_dangling_symlinks=True)

    def copy_npm_package(name, folder):
        source, target = os.path.realpath(f"{folder}/{name}"), f"{root}/node_modules/{name}"
        if os.path.exists(target) or not os.path.isfile(source + "/package.json"):
            return
        shutil.copytree(source, target, ignore_dangling_symlinks=True, ignore=secrets_among)
        with open(source + "/package.json", encoding="utf-8-sig") as file:
            manifest = json.load(file)
        for kind in ("dependencies", "optionalDependencies", "peerDependencies"):
            for needed in manifest.get(kind, ()):
                # pnpm keeps a package's dependencies beside its real folder.
                for place in (source[: -len(name)], folder):
                    copy_npm_package(needed, place)
        programs = manifest.get("bin", {})
        os.makedirs(root + "/node_modules/.bin", exist_ok=True)
        for program, path in programs.items() if isinstance(programs, dict) else [(name, programs)]:
            link = f"{root}/node_modules/.bin/{os.path.basename(program)}"
            if not os.path.lexists(link):
                os.symlink(f"{target}/{path}", link)

    def secrets_among(folder, entries):
        return [
            name for name in entries if os.path.isfile(f"{folder}/{name}") and is_secret(f"{folder}/{name}")
        ]

    for folder, source in sources.items():
        if os.path.isdir(source):
            if folder == project:
                is_spelled_out = os.path.basename(project) in names
                for target in {shown, root + project} if is_spelled_out else [shown]:
                    copy_needed(source, target, True)
            elif not (project and within(folder, project)):
                copy_needed(source, root + folder, False)
        elif not is_secret(source) and os.path.basename(folder) in names:
            copy(source, root + folder)
    if project and "git" in names:
        copy_repository(sources[project] + "/.git", shown + "/.git")
    packages = list(plan["npm"])
    if plan["view"] and "*" in packages and os.path.isfile("package.json"):
        with open("package.json", encoding="utf-8-sig") as manifest, suppress(ValueError):
            listed = json.load(manifest)
            packages += [*listed.get("dependencies", ()), *listed.get("devDependencies", ())]
    for name in packages:
        for folder in (plan["session"], start, sources.get(project, start)):
            copy_npm_package(name, folder + "/node_modules")

    # Files that no cell makes. Small ones are in this cell, and large ones are looked for.
    def put(path, target):
        packed = plan["files"][path]
        found = [f"{at}/{path}" for at in (plan["session"], start) if os.path.isfile(f"{at}/{path}")]
        if packed:
            os.makedirs(os.path.dirname(target), exist_ok=True)
            with open(target, "wb") as file:
                file.write(zlib.decompress(base64.b64decode(packed)))
            if start_of(target).startswith("#!"):
                os.chmod(target, 0o755)
        elif found:
            copy(found[0], target)
        else:
            print(f"The session had {path}, which is not here. Put it in {start}, and run this again.")

    for path in plan["files"]:
        original = os.path.realpath(f"{sources[project]}/{path}") if plan["view"] else ""
        is_projects = os.path.isfile(original) and within(original, sources[project])
        if path in plan["altered"] + plan["later"] and is_projects and not is_secret(original):
            copy(original, f"{workdir}/{path}")
        else:
            put(path, f"{workdir}/{path}")
        if path in plan["later"]:
            put(path, f"{root}/{plan['later_folder']}/{path}")

    # Imports find the copy, and the packages that were installed into the session.
    real = [*sources.values(), os.path.realpath(plan["session"])]
    own = list(dict.fromkeys([workdir, *([shown, shown + "/src"] if project else [])]))
    if "{}.{}".format(*sys.version_info) == plan["python"]:
        own += [f"{folder}/.packages/python" for folder in (plan["session"], start)]
    own = [folder for folder in own if os.path.isdir(folder)]
    sys.path[:] = [path for path in sys.path if path != start and not within(path, base)]
    at = next((at for at, path in enumerate(sys.path) if path.endswith("-packages")), len(sys.path))
    sys.path[at:at] = ["", *own]
    sys.dont_write_bytecode = True
    sys.argv = [""]
    leads_back = r"XDG_\w+_HOME|GIT_(DIR|WORK_TREE)|OLDPWD|IPYTHONDIR|MPLCONFIGDIR|NUMBA_CACHE_DIR"
    for name in [name for name in os.environ if re.match(leads_back, name)]:
        del os.environ[name]
    for name, folder in ("PYTHONUSERBASE", ".local"), ("RUSTUP_HOME", ".rustup"):
        os.environ.setdefault(name, f"{real_home}/{folder}")
    programs = [os.path.dirname(sys.executable), root + "/node_modules/.bin", os.environ.get("PATH", "")]
    os.environ.pop("PROJECT", None)
    os.environ.update(
        {"PROJECT": shown} if project else {},
        HOME=root + plan["home"],
        PWD=workdir,
        TMPDIR=root + "/tmp",
        PATH=os.pathsep.join([*(folder + "/bin" for folder in own if folder.endswith("python")), *programs]),
        PYTHONPATH=os.pathsep.join(own),
        PYTHONDONTWRITEBYTECODE="1",
        GIT_CEILING_DIRECTORIES=root,
    )
    tempfile.tempdir = None
    print(f"Working in a scratch copy: {workdir}")
    return {
        "base": os.path.realpath(base),
        "workdir": workdir,
        "writable": writable,
        "real": [*real, os.path.realpath(real_home), start],
    }
