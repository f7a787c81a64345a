const FRAME = { least: 60, most: 600, row: 27, characters: 90 };

export const FRAME_STYLE =
  "body { font: 13px/18px system-ui, sans-serif; margin: 8px } table { border-collapse: collapse; border: 0 } " +
  "td, th { padding: 4px 10px; text-align: right; border: 0; border-bottom: 1px solid #ddd }";

/** No script can measure a sealed frame, so its height in pixels is a guess that the reader can drag. */
export function frameHeight(markup: string): number {
  const seen = markup.replaceAll(/<(style|script|details)\b.*?(<\/\1>|$)/gis, "<p>");
  const rows = seen
    .replaceAll(/<pre\b.*?(<\/pre>|$)/gis, (block) => block.replaceAll("\n", "<br>"))
    .split(/<(?=(?:tr|p|li|br|h\d)\b)/i)
    .reduce(
      (sum, block) =>
        sum +
        (/^tr/i.test(block) ? 1 : Math.ceil(block.replaceAll(/<[^<>]*>/g, "").length / FRAME.characters)),
      0,
    );
  const guess = /<(img|svg)\b/i.test(seen) ? FRAME.most : FRAME.row * (rows + 1);
  return Math.round(Math.max(FRAME.least, Math.min(FRAME.most, guess)));
}
