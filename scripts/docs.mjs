// Writes the generated pages of docs/. With --check, fails if one is out of date.
import { readFileSync, writeFileSync } from "node:fs";
import { limitsPage } from "./limits.mjs";
import { toolsPage } from "./tool-docs.mjs";

const pages = { "docs/tools.md": await toolsPage(), "docs/limits.md": limitsPage() };
for (const [path, page] of Object.entries(pages)) {
  const file = new URL(`../${path}`, import.meta.url);
  if (!process.argv.includes("--check")) {
    writeFileSync(file, page);
  } else if (readFileSync(file, "utf8") === page) {
    console.log(`${path} is current.`);
  } else {
    console.error(`${path} is out of date. Run: npm run docs`);
    process.exitCode = 1;
  }
}
