import { LIMITS } from "../../scripts/limits.mjs";

const shown = (rig, forms) => rig.run(`display(${forms}, raw=True)`);
const html = (source) => `{"text/html": ${source}}`;

export const ON_DISPLAYS = [
  {
    name: "bytes of a display",
    // The quotes of its JSON string and a newline count too.
    probe: async (bytes, rig) => (await shown(rig, `{"text/x-big": "x" * ${bytes - 3}}`)).stderr,
    under: [LIMITS.displayBytes, ""],
    over: [LIMITS.displayBytes + 1, "[text/x-big not kept in the history: a display may take 8 MB]\n"],
  },
  ...Object.entries({
    values: (count) => `[0] * ${count}`,
    levels: (count) => `${"[".repeat(count)}${"]".repeat(count)}`,
  }).map(([unit, valueWith]) => ({
    name: `${unit} of a display's JSON`,
    probe: async (count, rig) => !(await shown(rig, `{"application/x+json": ${valueWith(count)}}`)).stderr,
    under: [LIMITS.displayJson[unit], true],
    over: [LIMITS.displayJson[unit] + 1, false],
  })),
  ...[
    ["characters of the text for HTML", LIMITS.displayCharacters, (count) => `"x" * ${count}`],
    ["rows of an HTML table", LIMITS.tableRows, (count) => `"<table>" + "<tr><td>x" * ${count}`],
    ["columns of an HTML table", LIMITS.tableColumns, (count) => `"<table>" + "<td>x" * ${count}`],
  ].map(([name, most, sourceWith]) => ({
    name,
    probe: async (count, rig) =>
      /^\[\d+ (more|rows)/m.test((await shown(rig, html(sourceWith(count)))).stdout),
    under: [most, false],
    over: [most + 1, true],
  })),
];
