import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { isStandIn } from "./macos/stand-in.ts";

/** Takes an agent, or a session, which adds its id. */
export async function snapshot(caller, input = {}) {
  const result = await caller.call("session_snapshot", input);
  if (!result.ok) throw new Error(`session_snapshot was refused: ${result.code}: ${result.error}`);
  return result;
}

export async function fork(agent, { snapshot_id, before_run }) {
  return agent.attach({ started: await snapshot(agent, { action: "restore", snapshot_id, before_run }) });
}

export function rollingBack({ snapshot_id }) {
  return { action: "restore", snapshot_id, replace: true };
}

export async function listedIds(caller) {
  return (await snapshot(caller, { action: "list" })).snapshots.map(({ snapshot_id }) => snapshot_id);
}

export function namesInHome(world, folder) {
  const path = join(world.env.SESSIONWELL_HOME, folder);
  return existsSync(path) ? readdirSync(path).sort() : [];
}

/** Every kind of entry, mode, time and name, and a seeded random tree. */
export const ODD_TREE = String.raw`
import os, random, sys
# macOS refuses a name that is not UTF-8, and a path of 1,024 bytes.
odd_name, depth = ("ÿþ".encode(), 3) if sys.platform == "darwin" or ${Number(isStandIn)} else (b"\xff\xfe", 10)
def put(path, data=b"x", mode=0o644):
    with open(path, "wb") as file: file.write(data)
    os.chmod(path, mode)
def build():
    dice = random.Random(7)
    for name in (odd_name, b"line\nbreak", b"cr\rx", b" -a=b ", b"back\\slash", b"n" * 255, b"123", "é日本\uf7aa".encode(), b".sessionwell-x"): put(name, name)
    for index, target in enumerate((b"nowhere", b"/etc/passwd", b"../..", b"007", b"7" * 200, b"\xff\n/a//", b"t/" * 90 * depth, b".")): os.symlink(target, b"link%d" % index)
    os.makedirs("empty/inner"); os.makedirs("/".join(["d" * 200] * depth))
    for folder, mode in (("locked", 0), ("readonly", 0o555), ("sticky", 0o1777)):
        os.mkdir(folder); put(folder + "/secret", b"s", 0); os.link(folder + "/secret", folder + "-twin"); os.chmod(folder, mode)
    for ms in (0, 1001, -1001, -86400000, 4102444800123): put(f"time{ms}"); os.utime(f"time{ms}", ns=(0, ms * 10**6))
    put("late"); os.utime("late", ns=(0, 1700000000123999950))
    with open("sparse", "wb") as file: file.seek(8 << 20); file.write(b"x"); file.truncate(16 << 20)
    folders = ["."]
    for index in range(120):
        path = f"{dice.choice(folders)}/r{index}"
        if dice.random() < 0.25: os.mkdir(path); folders.append(path)
        else: put(path, dice.randbytes(dice.choice((0, 1, 512, 999, 131071, 131072, 524288, 524289))), dice.randrange(0o1000))
build()`;

/** Prints a line for each entry of the workdir, with all that must come back. */
const DESCRIBE_TREE = `
import hashlib, os, stat
def describe(folder):
    for name in sorted(os.listdir(folder)):
        path = folder + b"/" + name
        info = os.lstat(path)
        line = [name[:20], oct(info.st_mode), info.st_mtime_ns // 10**6]
        if stat.S_ISLNK(info.st_mode):
            print(*line, hashlib.sha1(os.readlink(path)).hexdigest()[:8]); continue
        os.chmod(path, 0o700)
        if stat.S_ISDIR(info.st_mode): print(*line); describe(path)
        else: print(*line, info.st_nlink, hashlib.sha1(name + open(path, "rb").read()).hexdigest()[:8])
        os.chmod(path, stat.S_IMODE(info.st_mode))
describe(b".")`;

export async function treeIn(session) {
  const run = await session.run(DESCRIBE_TREE, { max_output_kb: 64 });
  if (!run.ok || run.output_truncated) throw new Error(`No whole listing: ${run.stderr ?? run.error}`);
  return run.stdout.split("\n");
}
