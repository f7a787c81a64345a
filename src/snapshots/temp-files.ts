/** Which of the temp folder's files are the session's state. Paths here are relative to that folder. */
import { OUR_PREFIX, type RawName } from "../infra/files/folder.ts";

/** What code sees as `~` and, under bubblewrap, as /dev/shm. */
export const PRIVATE_HOME = ".home";
export const SHARED_MEMORY = ".shm";

const OURS = /^(\.blocked-installs|\.shell-\d+)$/;
/** Only what a tool makes again unasked. The rest of ~/.cache may hold a model or a result that cannot be had again. */
const CACHES = [
  /^\.home\/(\.cache|Library\/Caches)\/(pip|uv|go-build|mypy|ruff|project|ccache|sccache|node-gyp|typescript|yarn|Yarn|pnpm)$/,
  /^\.home\/\.npm\/(_cacache|_logs)$/,
  /^(node-compile-cache|tsx-\d+|torchinductor_[^/]+)$/,
];
/** Libraries keep these in /dev/shm for the processes that made them, and cannot remove them after a crash. */
const OF_A_PROCESS = /^(sem\.|__KMP_REGISTERED_LIB_|joblib_memmapping_folder_|torch_\d+_)/;

export function endsWithItsProcess(nameInSharedMemory: string): boolean {
  return OF_A_PROCESS.test(nameInSharedMemory);
}

export function isLeftOutOfTemp(path: RawName): boolean {
  if (path.startsWith(`${SHARED_MEMORY}/`)) return endsWithItsProcess(path.slice(SHARED_MEMORY.length + 1));
  return path.startsWith(OUR_PREFIX) || OURS.test(path) || CACHES.some((cache) => cache.test(path));
}

/** Each sandbox links what is granted into the private `~` afresh, and another machine has another home folder. */
export function isHomeLink(path: RawName, target: RawName, userHome: string): boolean {
  const home = Buffer.from(userHome).toString("latin1");
  return path.startsWith(`${PRIVATE_HOME}/`) && target === home + path.slice(PRIVATE_HOME.length);
}
