// Bundling copies other people's code, and their licences ask that their notices travel with it.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as esbuild from "esbuild";

const packageFolders = new Set();

/** esbuild's `build`, noting which packages it takes code from. */
export async function build(options) {
  // esbuild remembers the folder in which it was imported.
  const result = await esbuild.build({ absWorkingDir: process.cwd(), ...options, metafile: true });
  for (const input of Object.keys(result.metafile.inputs)) {
    const folder = /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(input)?.[0];
    if (folder) packageFolders.add(folder);
  }
  return result;
}

function noticeOf(folder) {
  const read = (file) => readFileSync(join(folder, file), "utf8").trim();
  const { name, version, license } = JSON.parse(read("package.json"));
  const named = (pattern) =>
    readdirSync(folder)
      .filter((file) => pattern.test(file))
      .map(read);
  const files = named(/^(licen[cs]e|notice|copying)/i);
  const inReadme = (text) => /^#+ licen[cs]e\s+([^#]*Copyright[^#]*)/im.exec(text)?.[1].trim() ?? [];
  const texts = files.length > 0 ? files : named(/^readme/i).flatMap(inReadme);
  // A few parts of the AWS SDK are published without the licence of their repository.
  if (texts.length === 0 && name.startsWith("@aws-sdk/") && license === "Apache-2.0")
    texts.push(read("../client-s3/LICENSE"));
  if (texts.length === 0) throw new Error(`${name} is bundled, and has no licence file.`);
  return [`${name} ${version} (${license})`, ...texts].join("\n\n");
}

export function writeLicences(file) {
  const notices = [...packageFolders].map(noticeOf).sort();
  const parts = ["Sessionwell's bundles contain code from these packages.", ...notices];
  writeFileSync(file, `${parts.join(`\n\n${"=".repeat(80)}\n\n`)}\n`);
}
