def cell_runners(place, shell_cell, node_repl):
    """Defines `_session`, which stands in for the session's shell, Node and input."""
    import ast
    import builtins
    import codecs
    import contextlib
    import inspect
    import io
    import json
    import os
    import re
    import runpy
    import select
    import subprocess
    import sys
    import tempfile
    import traceback
    import types

    user = vars(sys.modules["__main__"])
    folder = tempfile.mkdtemp(prefix=".session-")
    # The session's shell and its Node saw neither Python's folder nor its changes to the environment.
    apart = {
        "cwd": place["workdir"],
        "env": {**os.environ, "SHELL_STATE": folder + "/shell", "NO_COLOR": "1"},
    }
    for name in ("FORCE_COLOR", "CLICOLOR_FORCE"):
        apart["env"].pop(name, None)
    keys = os.open(folder + "/stdin", os.O_RDWR | os.O_CREAT)
    held = types.SimpleNamespace(node=None, loop=None, left=place["workdir"])

    class Output:
        """A child writes to files, since its background job would hold a pipe open for ever."""

        def __init__(self):
            self.pipes, self.readers = {}, []
            for name in ("stdout", "stderr"):
                self.pipes[name], path = tempfile.mkstemp(dir=folder)
                decoder = codecs.getincrementaldecoder("utf-8")("replace")
                self.readers.append((name, os.open(path, os.O_RDONLY), decoder))

        def show(self):
            for name, reader, decoder in self.readers:
                while data := os.read(reader, 65536):
                    print(decoder.decode(data), end="", file=getattr(sys, name), flush=True)

        def close(self):
            self.show()
            for descriptor in (*self.pipes.values(), *(reader for _, reader, _ in self.readers)):
                os.close(descriptor)

    def wait_for(command, **options):
        with contextlib.closing(Output()) as output:
            child = subprocess.Popen(command, stdin=keys, **{**output.pipes, **options})
            while child.poll() is None:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(0.1)
                output.show()
        return child.returncode

    def bash(code):
        with open(folder + "/cell", "w", encoding="utf-8") as file:
            file.write(code)
        if status := wait_for(["bash", "-c", shell_cell, "bash", folder + "/cell"], **apart):
            raise subprocess.CalledProcessError(status, "bash")

    def node(code):
        if held.node is None or held.node.poll() is not None:
            (requests, held.ask), (held.answers, answers), held.output = os.pipe(), os.pipe(), Output()
            command = ["node", "-e", node_repl, str(requests), str(answers)]
            held.node = subprocess.Popen(
                command, stdin=keys, pass_fds=(requests, answers), **held.output.pipes, **apart
            )
            os.close(requests)
            os.close(answers)
        with open(held.ask, "w", closefd=False) as file:
            print(json.dumps(code), file=file)
        while not select.select([held.answers], [], [], 0.1)[0]:
            held.output.show()
        has_failed = os.read(held.answers, 1) != b"0"
        held.output.show()
        if has_failed:
            raise RuntimeError("The JavaScript cell failed.")

    def stdin(text):
        """Gives the next cell its standard input."""
        os.ftruncate(keys, 0)
        os.pwrite(keys, text.encode(), 0)
        os.lseek(keys, 0, os.SEEK_SET)
        os.dup2(keys, 0)
        sys.stdin = io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8")

        def read_line(prompt=""):
            print(prompt, end="")
            if line := sys.stdin.readline():
                return line.removesuffix("\n")
            raise EOFError("EOF when reading a line")

        user["input"] = read_line

    def restart(worker):
        """Forgets one language's variables."""
        if worker == "python3":
            for name in set(user) - first_names:
                del user[name]
            os.chdir(place["workdir"])
        elif worker == "bash":
            open(folder + "/shell", "w").close()
        elif held.node:
            held.node.kill()
            held.node.wait()

    def python(code, may_fail=False):
        """Runs a script's cell that awaits, exits or failed, or whose value a later cell reads as `_`."""
        try:
            tree = ast.parse(code, "<cell>")
            if tree.body and isinstance(last := tree.body[-1], ast.Expr):
                last.value = ast.Call(ast.parse("_session.keep", mode="eval").body, [last.value], [])
            compiled = compile(
                ast.fix_missing_locations(tree), "<cell>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            )
            outcome = eval(compiled, user)
            if compiled.co_flags & inspect.CO_COROUTINE:
                held.loop = held.loop or __import__("asyncio").new_event_loop()
                held.loop.run_until_complete(outcome)
        except SystemExit as ending:
            if ending.code and not may_fail:
                raise
        except BaseException:
            if not may_fail:
                raise
            traceback.print_exc()

    def keep(value):
        if value is not None:
            vars(builtins)["_"] = value

    def expand(line):
        """Fills in {expression} and $name, as IPython does."""
        scope = {**user, **sys._getframe(2).f_locals}

        def value(found):
            if found[1]:
                return found[1][0]
            try:
                code = compile((found[2] or found[3]).strip(), "<line>", "eval")
                # Braces such as awk's {print}, or {1,3}, are the shell's.
                is_shells = not code.co_names or (code.co_names == (found[2],) and found[2] not in scope)
                return found[0] if is_shells else str(eval(code, scope))
            except Exception:
                return found[0]

        return re.sub(r"(\{\{|\}\}|\$\$)|(?<!\$)\{([^{}]+)\}|\$([A-Za-z_][\w.]*)", value, line)

    def system(line, capture=False):
        """Runs a script's `!line`."""
        command = ["bash", "-c", expand(line)]
        if capture:
            return subprocess.run(command, stdin=keys, stdout=-1, stderr=-2, text=True).stdout.splitlines()
        user["_exit_code"] = wait_for(command)

    def magic(name, line, body=None):
        """Runs a script's magic. Only the rare ones need IPython."""
        words = __import__("shlex").split(expand(line)) if name in ("cd", "run", "writefile") else []
        if name == "cd":
            target = " ".join(word for word in words if word != "-q") or "~"
            target, held.left = held.left if target == "-" else os.path.expanduser(target), os.getcwd()
            os.chdir(target)
        elif name == "pwd":
            return os.getcwd()
        elif name in ("env", "set_env"):
            variable, *value = re.split(r"[= ]", expand(line), maxsplit=1)
            if not value:
                return os.environ[variable] if variable else dict(os.environ)
            os.environ[variable.strip()] = value[0].strip()
        elif name == "writefile":
            doing = "Appending to" if len(words) > 1 else "Overwriting"
            print(doing if os.path.exists(words[-1]) else "Writing", words[-1])
            with open(
                os.path.expanduser(words[-1]), "a" if len(words) > 1 else "w", encoding="utf-8"
            ) as file:
                file.write(body)
        elif name == "run" and (words[0] == "-i" or not words[0].startswith("-")):
            shared = user if words[0] == "-i" else None
            sys.argv = words[1:] if shared else words
            path = sys.argv[0] if os.path.exists(sys.argv[0]) else sys.argv[0] + ".py"
            made = runpy.run_path(path, shared, "__main__")
            user.update({key: value for key, value in made.items() if not key.startswith("__")})
        elif name == "reset" and line in ("", "-f"):
            restart("python3")
        elif name in ("bash", "sh") and not line:
            subprocess.run(["bash"], input=body, text=True, check=True)
        elif name == "capture":
            capture(line.split(), body)
        elif body is None:
            return ipython().run_line_magic(name, line)
        else:
            return ipython().run_cell_magic(name, line, body)

    class Captured(types.SimpleNamespace):
        def show(self):
            print(self.stdout, end="")
            print(self.stderr, end="", file=sys.stderr)

        __call__ = show

    def capture(words, code):
        out, err = io.StringIO(), io.StringIO()
        with contextlib.ExitStack() as redirected:
            if "--no-stdout" not in words:
                redirected.enter_context(contextlib.redirect_stdout(out))
            if "--no-stderr" not in words:
                redirected.enter_context(contextlib.redirect_stderr(err))
            python(code)
        kept = Captured(stdout=out.getvalue(), stderr=err.getvalue(), outputs=[])
        user.update({word: kept for word in words if word.isidentifier()})

    def ipython():
        from IPython.core.interactiveshell import InteractiveShell

        return InteractiveShell.instance(user_module=sys.modules["__main__"])

    def run_beside_the_kernels_loop(asyncio, run):
        def run_anywhere(*args, **options):
            if asyncio._get_running_loop() is None:
                return run(*args, **options)
            with __import__("concurrent.futures").futures.ThreadPoolExecutor(1) as pool:
                return pool.submit(run, *args, **options).result()

        asyncio.run = run_anywhere

    vars(builtins)["_session"] = types.SimpleNamespace(
        bash=bash,
        node=node,
        stdin=stdin,
        restart=restart,
        python=python,
        system=system,
        magic=magic,
        keep=keep,
    )
    if "ipykernel" in sys.modules:
        kernel = sys.modules["IPython"].get_ipython()
        kernel.register_magic_function(lambda _, code: bash(code), "cell", "bash")
        kernel.register_magic_function(lambda _, code: node(code), "cell", "node")
        # IPython has noted the real home and folder, where `%cd` would go, and keep its list of visits.
        kernel.db = type(kernel.db)(folder + "/ipython")
        kernel.home_dir = os.environ["HOME"]
        user["_dh"] = [type(user["_dh"][0])(place["workdir"])]
        kernel.extension_manager.load_extension("autoreload")
        run_beside_the_kernels_loop(sys.modules["asyncio"], sys.modules["asyncio"].run)
        # In Jupyter these two would end the kernel, and in the session they ended only their cell.
        user.update(exit=sys.exit, quit=sys.exit)
    elif not hasattr(builtins, "display"):
        os.environ["MPLBACKEND"] = "Agg"
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
        vars(builtins)["display"] = lambda *values, **_: print(*map(repr, values), sep="\n")
        vars(builtins)["get_ipython"] = ipython
    user["__file__"] = builtins.__file__ = place["workdir"] + "/cell.py"
    # A child that is not forked could not find the cells' functions.
    __import__("multiprocessing").set_start_method("fork", force=True)
    first_names = set(user)
