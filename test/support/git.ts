import { execSync } from "node:child_process";

const GIT = {
  GIT_CONFIG_NOSYSTEM: "1",
  ...{ GIT_AUTHOR_NAME: "Test", GIT_AUTHOR_EMAIL: "test@example.test" },
  ...{ GIT_COMMITTER_NAME: "Test", GIT_COMMITTER_EMAIL: "test@example.test" },
};

/** Runs a shell script as the world's user, for whom git can commit. Gives what it printed. */
export function shellWithGit(world, script, cwd = world.project) {
  const env = { ...world.env, ...GIT };
  return execSync(`set -e; ${script}`, { cwd, env, encoding: "utf8", stdio: "pipe" }).trim();
}
