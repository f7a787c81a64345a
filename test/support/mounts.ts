/** File systems of other kinds, through FUSE. Each is unmounted when its world ends. */
import { execFileSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import { join } from "node:path";

function unmountAtEnd(world, folder) {
  world.endings.push(async () => {
    execFileSync("umount", ["--lazy", folder]);
  });
}

/** Shows `disk` at `folder`. As on a second NFS client, the sockets and locks of another mount cannot be reached. */
export function mountShared(world, disk, folder) {
  for (const path of [disk, folder]) mkdirSync(path, { recursive: true, mode: 0o700 });
  execFileSync("bindfs", [disk, folder]);
  unmountAtEnd(world, folder);
}

/** An NTFS that ignores case, as a Windows drive does in WSL. It lists every name in small letters. */
export function mountIgnoringCase(world, folder) {
  const image = join(world.root, "ntfs.img");
  execFileSync("truncate", ["--size=64M", image]);
  execFileSync("mkntfs", ["--force", "--quick", "--quiet", image], { stdio: "ignore" });
  execFileSync("lowntfs-3g", ["-o", "ignore_case,permissions,allow_other", image, folder], {
    stdio: "ignore",
  });
  unmountAtEnd(world, folder);
}
