/** Two small projects with a failing test, as people lay them out. Each total is wrong for more than one item. */
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readFileSync, realpathSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { makeVenv } from "./environments.ts";
import { shellWithGit } from "./git.ts";

function commit(world, files) {
  for (const [name, text] of Object.entries(files)) world.write(`project/${name}`, text);
  shellWithGit(world, "git init -qb main; git add -A; git commit -qm First");
}

/** Its .venv has a real editable install, and takes pytest and setuptools from the tests' Python. */
export function writePythonShop(world) {
  commit(world, {
    ".gitignore": ".venv/\ndist/\nbuild/\n*.egg-info/\n__pycache__/\n",
    "pyproject.toml": `[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"

[project]
name = "shop"
version = "1.0"
`,
    "src/shop/__init__.py": "",
    "src/shop/prices.py": "def total(items):\n    return sum(price + count for price, count in items)\n",
    "src/shop/web.py": `from wsgiref.simple_server import make_server

from shop.prices import total


def app(request, start):
    start("200 OK", [("Content-Type", "text/html")])
    return [f"<h1>Total: {total([(4, 3), (5, 1)])}</h1>".encode()]


if __name__ == "__main__":
    make_server("localhost", 8000, app).serve_forever()
`,
    "tests/test_prices.py": `from shop.prices import total


def test_one_of_each():
    assert total([(2, 1), (3, 1)]) == 5


def test_several():
    assert total([(4, 3)]) == 12
`,
  });
  makeVenv(world, "project/.venv", "--system-site-packages");
  const install = ["-m", "pip", "install", "--no-index", "--no-build-isolation", "-e", "."];
  execFileSync(join(world.project, ".venv/bin/python"), install, { cwd: world.project, env: world.env });
}

/** Its node_modules has this checkout's Vite and Vitest, a package of its own, and one of its workspace. */
export function writeViteShop(world) {
  commit(world, {
    ".gitignore": "node_modules/\ndist\n",
    "package.json": JSON.stringify({
      type: "module",
      workspaces: ["lib"],
      scripts: { dev: "vite", test: "vitest run", build: "vite build" },
    }),
    "vite.config.ts": "export default { build: { assetsInlineLimit: 0 } };\n",
    "index.html":
      '<link rel="stylesheet" href="/src/main.css"><h1></h1><script type="module" src="/src/main.ts"></script>',
    "src/main.css": '@import "font/index.css";\n',
    "src/main.ts": `import { total } from "@shop/prices";

document.querySelector("h1")!.textContent = "Total: " + total([[4, 3], [5, 1]]);
`,
    "src/prices.test.ts": `import { total } from "@shop/prices";
import { expect, test } from "vitest";

test("one of each", () => expect(total([[2, 1], [3, 1]])).toBe(5));
test("several", () => expect(total([[4, 3]])).toBe(12));
`,
    "lib/package.json": '{"name": "@shop/prices", "type": "module", "exports": "./prices.js"}',
    "lib/prices.js":
      "export const total = (items) => items.reduce((sum, [price, count]) => sum + price + count, 0);\n",
    "dist/index.html": "An old build.",
    "node_modules/font/package.json": '{"name": "font"}',
    "node_modules/font/index.css": "@font-face { font-family: a; src: url(./a.woff2) }",
    "node_modules/font/a.woff2": "glyphs",
  });
  const packages = join(world.project, "node_modules");
  for (const folder of ["@shop", ".bin"]) mkdirSync(join(packages, folder));
  symlinkSync("../../lib", join(packages, "@shop/prices"));
  symlinkSync("../vite/bin/vite.js", join(packages, ".bin/vite"));
  symlinkSync("../vitest/vitest.mjs", join(packages, ".bin/vitest"));
  copyPackages(["vitest", "vite"], packages);
}

/** Copies packages with all that they need, since a link to this checkout would take a grant. */
function copyPackages(names, target) {
  const source = realpathSync("node_modules");
  const wanted = new Set(names);
  for (const name of wanted) {
    const manifest = join(source, name, "package.json");
    if (!existsSync(manifest)) continue;
    const { dependencies, optionalDependencies } = JSON.parse(readFileSync(manifest, "utf8"));
    for (const needed of Object.keys({ ...dependencies, ...optionalDependencies })) wanted.add(needed);
    cpSync(join(source, name), join(target, name), { recursive: true, dereference: true });
  }
}
