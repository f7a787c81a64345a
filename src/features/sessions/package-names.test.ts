import { expect, test } from "vitest";
import { wantedPackage } from "./package-names.ts";

test.for([
  ["python3", "ruamel.yaml", undefined, { name: "ruamel.yaml", version: undefined }],
  [
    "python3",
    "polars[excel, numpy] >= 1.2, <2",
    undefined,
    { extras: ["excel", "numpy"], version: ">=1.2,<2" },
  ],
  ["python3", "a@1.2", "==1.2", { name: "a", version: "==1.2" }],
  ["python3", "a", "1.*", { version: "==1.*" }],
  ["typescript", "@types/node@^20", undefined, { language: "node", name: "@types/node", version: "^20" }],
  ["node", "chart.js==4.1.0", "", { name: "chart.js", version: "4.1.0" }],
])("%s takes %s", ([language, text, version, wanted]) => {
  expect(wantedPackage(language, text, version)).toMatchObject(wanted);
});

test.for(["python3", "node"])("%s takes nothing but a name and a version", (language) => {
  const names = [
    ".",
    "../a",
    "/a",
    "a/b",
    "-e",
    "--pre",
    "a b",
    "a\nb",
    "a;b",
    "x.whl",
    "x.tgz",
    "x.tar.gz",
    "a[../b]",
  ];
  const versions = [
    "http://h/a",
    "file:a",
    "npm:b@1",
    "git+ssh://h/a",
    "u/r",
    ".",
    "..",
    "-1",
    "1.tgz",
    "~/a",
    "1\n2",
  ];
  for (const text of [...names, "http://h/a", ...versions.map((version) => `a@${version}`)])
    expect(() => wantedPackage(language, text, undefined), text).toThrow(/is not/);
  for (const version of versions)
    expect(() => wantedPackage(language, "a", version), version).toThrow(/is not/);
  expect(() => wantedPackage(language, "a@1", "2")).toThrow(/names the version/);
  expect(() => wantedPackage("ruby", "a", undefined)).toThrow(/cannot be installed/);
});
