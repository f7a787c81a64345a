/**
 * SQLite's driver ends a text at a NUL, and PostgreSQL refuses one. It becomes U+FFFD, as a lone
 * surrogate does on its way to UTF-8.
 */
export function storable(value: unknown): unknown {
  return typeof value === "string" ? value.replaceAll("\0", "\ufffd") : value;
}
