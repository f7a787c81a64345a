/** What kind of file system a path lies on, and its room. */
import { statfsSync } from "node:fs";
import { attempt } from "./errors.ts";

// Linux's numbers, from statfs, since Node has no name for them. Network file systems are too many to list.
const LOCAL = {
  ext: 0xef53,
  xfs: 0x58465342,
  btrfs: 0x9123683e,
  zfs: 0x2fc12fc1,
  f2fs: 0xf2f52010,
  bcachefs: 0xca451a4e,
  jfs: 0x3153464a,
  reiserfs: 0x52654973,
  nilfs: 0x3434,
  ecryptfs: 0xf15f,
  tmpfs: 0x01021994,
  overlay: 0x794c7630,
};
// virtiofs has FUSE's number, and Docker Desktop lays its own fakeowner over that.
const LENT_BY_HOST = { fuse: 0x65735546, v9fs: 0x01021997, fakeowner: 0x6a656a63 };
const IN_MEMORY = { tmpfs: LOCAL.tmpfs, ramfs: 0x858458f6 };

/** Whether only this kernel writes there. False on NFS, SMB, FUSE and a virtual machine's shared folders. */
export function isOnLocalDisk(path: string): boolean {
  const type = attempt(() => statfsSync(path).type);
  // macOS numbers its file systems as it loads them, and always starts from APFS.
  if (process.platform === "darwin") return type === statfsSync("/").type;
  return Object.values(LOCAL).includes(type ?? 0);
}

/** Whether this may be a folder of the Mac or the Windows that a container runs on. */
export function mayBeLentByHost(path: string): boolean {
  return Object.values(LENT_BY_HOST).includes(attempt(() => statfsSync(path).type) ?? 0);
}

export function isInMemory(path: string): boolean {
  return Object.values(IN_MEMORY).includes(statfsSync(path).type);
}

export function freeBytes(path: string): number {
  const { bavail, bsize } = statfsSync(path);
  return bavail * bsize;
}

/** NFS and FUSE keep a deleted file under such a name for as long as it is open. */
export function isDeletedButOpen(name: string): boolean {
  return /^\.(nfs[0-9a-f]{16,}|nfs\.[0-9a-f]+\.[0-9a-f]+|fuse_hidden[0-9a-f]{16})$/.test(name);
}
