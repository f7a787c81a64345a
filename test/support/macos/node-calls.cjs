// Node's calls as they behave on macOS. This text goes at the top of each bundle of the stand-in.
((fs, { setTimeout }, process, isInstalled) => {
  if (fs[isInstalled]) return;
  Object.defineProperty(fs, isInstalled, { value: true });
  const { constants, copyFileSync, openSync, realpathSync, statSync, watch } = fs;
  const failure = (code, path) => Object.assign(new Error(`${code}: ${path}`), { code });

  const O_NOFOLLOW_ANY = 0x20000000;
  fs.openSync = (path, flags, mode) => {
    if (typeof flags !== "number" || !(flags & O_NOFOLLOW_ANY)) return openSync(path, flags, mode);
    const folder =
      Buffer.from(path)
        .toString("latin1")
        .replace(/\/+[^/]*\/*$/, "")
        .replace(/\/+/g, "/") || "/";
    const real = realpathSync.native(Buffer.from(folder, "latin1"), "latin1");
    if (folder.startsWith("/") && real !== folder) throw failure("ELOOP", path);
    return openSync(path, (flags & ~O_NOFOLLOW_ANY) | constants.O_NOFOLLOW, mode);
  };

  fs.copyFileSync = (from, to, flags) => {
    if (flags & constants.COPYFILE_FICLONE_FORCE) throw failure("ENOSYS", to);
    return copyFileSync(from, to, flags);
  };

  // libuv has one FSEvents stream for all folders, with a latency of 50 ms. It starts a new stream, from "now",
  // whenever a watch begins or ends, so the events on their way are lost.
  const LATENCY_MS = 50;
  const waiting = new Map();
  function deliver() {
    const due = [...waiting.values()];
    waiting.clear();
    for (const tell of due) tell();
  }
  let watches = 0;
  fs.watch = (path, ...rest) => {
    const watcher = watch(path, ...rest);
    if (!statSync(path).isDirectory()) return watcher;
    const [number, { emit, close }] = [watches++, watcher];
    waiting.clear();
    watcher.close = () => {
      waiting.clear();
      close.call(watcher);
    };
    watcher.emit = (kind, ...event) => {
      if (kind !== "change") return emit.call(watcher, kind, ...event);
      if (waiting.size === 0) setTimeout(deliver, LATENCY_MS).unref();
      const key = `${number} ${event[1]}`;
      if (event[0] === "rename" || !waiting.has(key))
        waiting.set(key, () => emit.call(watcher, kind, ...event));
      return true;
    };
    return watcher;
  };

  // Linux's Node reads its own size from /proc, which is closed to code here.
  const { getHeapStatistics } = require("node:v8");
  const rss = () => process.resourceUsage().maxRSS * 1024;
  const memoryUsage = () => {
    const { total_heap_size, used_heap_size, external_memory: external } = getHeapStatistics();
    return {
      rss: rss(),
      heapTotal: total_heap_size,
      heapUsed: used_heap_size,
      external,
      arrayBuffers: external,
    };
  };
  process.memoryUsage = Object.assign(memoryUsage, { rss });
})(require("node:fs"), require("node:timers"), globalThis.process, globalThis.Symbol.for("as on macOS"));
