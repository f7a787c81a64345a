{
  // Runs each line of one descriptor as a cell, and answers on another with 0, or 1 if the cell failed.
  const { createReadStream, writeSync } = require("node:fs");
  const { inspect } = require("node:util");
  const [requests, answers] = process.argv.splice(1).map(Number);
  const { log, error } = console;
  const exit = process.exit.bind(process);
  const inspector = new (require("node:inspector/promises").Session)();
  inspector.connect();
  globalThis.importModule = (name, options) => import(name, options);
  class Exit extends Error {}
  process.exit = (code) => {
    throw Object.assign(new Exit(), { code });
  };
  process.on("uncaughtException", error);
  const fetched = async ({ objectId, value, unserializableValue }) => {
    if (unserializableValue?.endsWith("n")) return BigInt(unserializableValue.slice(0, -1));
    if (!objectId) return unserializableValue ? Number(unserializableValue) : value;
    const functionDeclaration = "function () { 'use strict'; globalThis._ = this; }";
    await inspector.post("Runtime.callFunctionOn", { objectId, functionDeclaration });
    return globalThis._;
  };
  const run = async (expression) => {
    // The inspector's REPL mode allows top-level await.
    const { result, exceptionDetails } = await inspector.post("Runtime.evaluate", {
      expression,
      replMode: true,
    });
    if (exceptionDetails) throw await fetched(exceptionDetails.exception);
    const value = await fetched(result);
    if (value === undefined) return;
    globalThis._ = value;
    log(inspect(value, { depth: 4, breakLength: 120 }));
  };
  const input = createReadStream("", { fd: requests });
  require("node:readline")
    .createInterface({ input })
    .on("close", () => exit())
    .on("line", (line) =>
      run(JSON.parse(line))
        .then(
          () => 0,
          (thrown) => {
            if (thrown instanceof Exit) return thrown.code;
            error(thrown);
            return 1;
          },
        )
        .then((status) => writeSync(answers, status ? "1" : "0")),
    );
}
