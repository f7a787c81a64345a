import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { shellWord } from "../../src/core/text.ts";

/** Types the command from a result's `blocked` into a shell, as the person would. */
export async function obey(world, { blocked }, env = {}) {
  const [line] = /sessionwell allow .*/.exec(blocked.remedy);
  const script = `sessionwell() { ${world.command.map(shellWord).join(" ")} "$@"; }; ${line} --yes`;
  await promisify(execFile)("sh", ["-c", script], { env: { ...world.env, ...env }, cwd: "/" });
}

export async function allow(world, ...words) {
  const { status, stdout, stderr } = await world.cli(["allow", ...words, "--yes"]);
  if (status !== 0) throw new Error(`allow ${words.join(" ")} failed: ${stderr}`);
  return stdout;
}
