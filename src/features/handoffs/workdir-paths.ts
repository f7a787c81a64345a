import { relative, resolve } from "node:path";
import { asRefusal } from "../../core/errors.ts";
import { isWithin } from "../../core/paths.ts";
import type { Device } from "../../device/device.ts";
import type { GitDevice } from "../../device/git-facts.ts";

/** On a team server the worktree is on a laptop and the workdirs are not, and a prompt may name a path in either. */
export function lookUpApart(
  laptop: GitDevice,
  device: Device,
  sessions: { id: string; workdir: string }[],
): Pick<GitDevice, "lookUp"> {
  const mayBeInAWorkdir = async (path: string) => {
    for (const { id, workdir } of sessions) {
      const whole = resolve(workdir, path);
      if (!isWithin(whole, workdir)) continue;
      const mayExist = await device.listFiles(id, relative(workdir, whole), undefined, 1).then(
        () => true,
        (error) => asRefusal(error).code !== "not_found",
      );
      if (mayExist) return true;
    }
    return false;
  };
  return {
    async lookUp(worktree, folders, names) {
      const found = await laptop.lookUp(
        worktree,
        folders.filter((folder) => !sessions.some(({ workdir }) => workdir === folder)),
        names,
      );
      const paths = [...found.paths];
      for (const path of names.paths)
        if (!paths.includes(path) && (await mayBeInAWorkdir(path))) paths.push(path);
      return { ...found, paths };
    },
  };
}
