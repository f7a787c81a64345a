// Preloaded into a command, which mostly starts up, so that a kill falls among its writes.
// It sends itself SIGKILL in write number KILL_AT_WRITE. If it lives, it gives its count of writes on descriptor 3.
const fs = require("node:fs");

const { writeSync } = fs;
const fatal = Number(process.env.KILL_AT_WRITE);
let count = 0;

function watch(owner, name, doHalf) {
  const real = owner[name];
  owner[name] = Object.assign((...args) => {
    if (++count === fatal) {
      doHalf?.(real, ...args);
      process.kill(process.pid, "SIGKILL");
    }
    return real(...args);
  }, real);
}

for (const name of ["renameSync", "unlinkSync", "rmdirSync", "fsyncSync", "write", "writev"]) watch(fs, name);
for (const name of ["rename", "link", "rm"]) watch(fs.promises, name);
watch(fs, "writeFileSync", (real, file, data, options) =>
  real(file, data.slice(0, data.length / 2), options),
);
require("node:module").syncBuiltinESMExports();
process.on("exit", () => writeSync(3, String(count)));
