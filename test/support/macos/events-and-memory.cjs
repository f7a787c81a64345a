// File events as libuv gives them on macOS, and a process's size without /proc.
((fs, { setTimeout }, process, isInstalled) => {
  if (fs[isInstalled]) return;
  Object.defineProperty(fs, isInstalled, { value: true });
  const { lstatSync, readdirSync, statSync, watch } = fs;

  // libuv has one FSEvents stream for all folders, with a latency of 50 ms. It starts a new stream, from "now",
  // whenever a watch begins or ends, so the events on their way are lost.
  const LATENCY_MS = 50;
  const FLOOD = 500;
  const waiting = new Map();
  function deliver() {
    const due = [...waiting.values()];
    waiting.clear();
    for (const tell of due) tell();
  }
  let watches = 0;
  fs.watch = (root, options, listener) => {
    if (typeof options === "function") return fs.watch(root, {}, options);
    if (!statSync(root).isDirectory()) return watch(root, options, listener);
    const { recursive, persistent, encoding = "utf8" } = options ?? {};
    const [number, below, renamed] = [watches++, new Map(), new Set()];
    const pathOf = (path) => Buffer.concat([Buffer.from(root), Buffer.from(`/${path}`, "latin1")]);
    function note(event, path) {
      if (waiting.size === 0) setTimeout(deliver, LATENCY_MS).unref();
      const [key, name] = [`${number} ${path}`, Buffer.from(path, "latin1").toString(encoding)];
      if (event === "rename" || !waiting.has(key))
        waiting.set(key, () => watcher.emit("change", event, name));
    }
    // One watch of FSEvents covers a tree, where inotify needs one for each folder.
    function follow(prefix, isNew) {
      below.get(prefix)?.close();
      let events = 0;
      const onEvent = (event, name) => {
        // Node reads inotify until it is empty, which a flood keeps it from being. FSEvents drops a flood too.
        if (events++ === 0) setTimeout(() => (events = 0), 1).unref();
        if (events === FLOOD) pause(prefix);
        note(event, prefix + name);
        if (!recursive || event !== "rename") return;
        if (renamed.size === 0) setTimeout(enterRenamed, 1).unref();
        renamed.add(prefix + name);
      };
      below.set(prefix, watch(pathOf(prefix), { persistent, encoding: "latin1" }, onEvent));
      for (const entry of recursive
        ? readdirSync(pathOf(prefix), { encoding: "latin1", withFileTypes: true })
        : []) {
        if (isNew) note("rename", prefix + entry.name);
        if (entry.isDirectory()) enter(prefix + entry.name, isNew);
      }
    }
    function pause(prefix) {
      below.get(prefix)?.close();
      setTimeout(() => below.size > 0 && enter(prefix.slice(0, -1), false), LATENCY_MS).unref();
    }
    function enterRenamed() {
      for (const path of renamed) enter(path, true);
      renamed.clear();
    }
    function enter(path, isNew) {
      try {
        if (lstatSync(pathOf(path)).isDirectory()) follow(path && `${path}/`, isNew);
      } catch {
        // It is gone already.
      }
    }
    const watcher = Object.assign(new (require("node:events"))(), {
      ref: () => watcher,
      unref: () => watcher,
      close() {
        waiting.clear();
        renamed.clear();
        for (const one of below.values()) one.close();
        below.clear();
      },
    });
    waiting.clear();
    follow("", false);
    return listener ? watcher.on("change", listener) : watcher;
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
