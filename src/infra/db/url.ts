const FORM =
  "it must look like postgres://USER:PASSWORD@HOST:5432/DATABASE, with any / ? # or @ in the password percent-encoded";

/**
 * The check is strict: given a password with a bare `/`, a parser takes the rest for the database's name, which
 * errors show.
 */
export function parseDatabaseUrl(value: unknown): string {
  const url = String(value).trim();
  if (!/^postgres(ql)?:\/\/([^/?#]*@)?[^@#]*$/.test(url) || !URL.canParse(withStandInHost(url)))
    throw new Error(FORM);
  return url;
}

/** The server and database, with no user and no password. */
export function placeOf(url: string): string {
  const { host, pathname, searchParams } = new URL(withStandInHost(url));
  return `${searchParams.get("host") ?? host}${pathname}`;
}

/** A URL for a Unix socket may have a user and no host. */
export function withStandInHost(url: string): string {
  return url.replace("@/", "@localhost/");
}
