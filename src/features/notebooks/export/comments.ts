export function commented(text: string, mark: string): string {
  return text
    .replaceAll("\0", "")
    .split(/\r\n|[\n\r\u2028\u2029]/)
    .map((line) => `${mark} ${line}`.trimEnd())
    .join("\n");
}
