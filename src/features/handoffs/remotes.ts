/** Whatever stands before the "@" of a web address is a credential, however it looks. */
export function withoutCredentials(url: string): string {
  return url.replace(/^((?:\w+::)?https?:\/\/).*@/i, "$1").replace(/^([\w+]+:\/\/[^:/@]*):.*@/, "$1@");
}

/** Compares only host and path, since one person clones over SSH and another over HTTPS. */
export function isSameRemote(one: string | null, other: string | null): boolean {
  return one !== null && other !== null && addressOf(one) === addressOf(other);
}

function addressOf(url: string): string {
  return url
    .toLowerCase()
    .replace(/^[\w+]+:\/\/(?:[^/@]*@)?([^/:]*)(?::\d+)?/, "$1")
    .replace(/^(?:[^/@]*@)?([^/:]+):\/?/, "$1/")
    .replace(/(?:\.git)?\/?$/, "");
}
