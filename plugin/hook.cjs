try {
  require("../dist/hook.cjs");
} catch {
  // Until the server's first start has built dist/, a hook does nothing.
}
