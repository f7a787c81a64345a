// The two ways in which macOS refuses a link anywhere in a path: a flag of `open`, and a prefix.
((fs, isInstalled) => {
  if (fs[isInstalled]) return;
  Object.defineProperty(fs, isInstalled, { value: true });
  const { closeSync, constants, openSync, readlinkSync } = fs;
  const [O_NOFOLLOW_ANY, O_PATH, PREFIX, PATH_MAX] = [0x20000000, 0o10000000, "/.nofollow/", 1024];
  const FOLLOWS_LAST_NAME = /^(readdir|opendir|chmod|stat|utimes)(Sync)?$/;
  const bytes = (path) => Buffer.from(path, "latin1");
  const failure = (code, path) => Object.assign(new Error(`${code}: ${path}`), { code });

  /** Gives a path through a descriptor, which is added to `held`. */
  function withoutLinks(path, isWhole, held) {
    if (path.length >= PATH_MAX) throw failure("ENAMETOOLONG", path);
    // /tmp is a link on macOS, and the product tries the prefix on it.
    if (path === `${PREFIX}tmp/.`) throw failure("ELOOP", path);
    const names = path.replace(PREFIX, "/").split("/").filter(Boolean);
    const last = isWhole ? "" : `/${names.pop() ?? ""}`;
    const wanted = `/${names.filter((name) => name !== ".").join("/")}`;
    held.push(openSync(bytes(wanted), O_PATH));
    const through = `/proc/self/fd/${held.at(-1)}`;
    if (readlinkSync(through, "latin1") !== wanted) throw failure("ELOOP", path);
    return bytes(through + last);
  }

  const wrap =
    (name, call) =>
    (...args) => {
      const hasFlag = name === "openSync" && typeof args[1] === "number" && args[1] & O_NOFOLLOW_ANY;
      if (hasFlag) args[1] = (args[1] & ~O_NOFOLLOW_ANY) | constants.O_NOFOLLOW;
      const held = [];
      const release = () => held.map((fd) => closeSync(fd));
      let result;
      try {
        for (const at of [0, 1]) {
          const isPath = typeof args[at] === "string" || Buffer.isBuffer(args[at]);
          const path = isPath ? Buffer.from(args[at]).toString("latin1") : "";
          if (path.startsWith(hasFlag ? "/" : PREFIX))
            args[at] = withoutLinks(path, FOLLOWS_LAST_NAME.test(name), held);
        }
        result = call(...args);
      } catch (error) {
        release();
        if (error.code === "ENOENT" && args[1]?.throwIfNoEntry === false) return undefined;
        if (name.endsWith("Sync")) throw error;
        return Promise.reject(error);
      }
      if (result instanceof Promise) return result.finally(release);
      release();
      return result;
    };
  const CALLS =
    "chmod link lstat lutimes mkdir open opendir readdir readlink rename rm rmdir stat symlink unlink utimes";
  for (const name of CALLS.split(" ")) {
    fs[`${name}Sync`] = wrap(`${name}Sync`, fs[`${name}Sync`]);
    fs.promises[name] = wrap(name, fs.promises[name]);
  }
})(require("node:fs"), Symbol.for("paths as on macOS"));
