import fc from "fast-check";
import { expect, test } from "vitest";
import { choosePrompts } from "./chosen-prompts.ts";

const PADDING = "Then plot the figures by region and tell me what stands out. ";
const filler = (at) => `Look at table ${at}. ${PADDING.repeat(7)}`;
// Each has words that a rule might have.
const noisy = (at) =>
  `Never mind chart ${at}, I don't know why it always fails. Make sure query ${at} runs. Why does it never end? ${PADDING.repeat(5)}`;
const quoted = (texts, room?) =>
  choosePrompts(
    texts.map((text) => ({ text })),
    room,
  ).quotes.join("\n\n");

const TO_KEEP = [
  "NEVER include test accounts.",
  "please don’t touch the migrations folder",
  "From now on, amounts are in cents.",
  "No, I meant net revenue.",
  "We decided on Postgres for the queue.",
  "Use pnpm, not npm.",
  "The billing schema is off limits.",
  "You may now push to main.",
  "Bitte niemals Testkonten mitzählen.",
  "N'utilise jamais la base de production.",
  "Nunca borres las copias.",
  "Никогда не удаляй логи.",
  "不要修改配置文件。",
  "本番のデータは絶対に消さないでください。",
  "Ground rules:\n- Dates in UTC\n- Tabs for indents",
];

test.for([
  ["plain", filler],
  ["misleading", noisy],
])("rules, corrections and decisions outlast 600 prompts of %s filler", ([, make]) => {
  const places = [
    (rule) => rule,
    (rule) => `${PADDING.repeat(900)}\n${rule}\n${PADDING.repeat(50)}`,
    (rule) => `\`\`\`\n${"# NEVER edit this line\n".repeat(200)}\`\`\`\n${rule}`,
  ];
  for (const place of places) {
    const later = Array.from({ length: 600 }, (_, at) => make(at));
    const text = quoted(["Count the sales.", ...TO_KEEP.map(place), ...later, "Now sum up."]);
    const plain = text.replaceAll("\n> ", "\n");
    expect(TO_KEEP.filter((rule) => !plain.includes(rule))).toEqual([]);
    expect(text).toMatch(/^Prompt 1:\n> Count the sales\..*Prompt 617:\n> Now sum up\.$/s);
    expect(text).not.toContain("NEVER edit");
  }
});

test("a rule is found late in the first prompt, and in one with no full stop", () => {
  const endless = `${"and then some more ".repeat(2000)}but never push to main ${"and so on ".repeat(500)}`;
  const text = quoted([
    `${PADDING.repeat(500)}Always round down.`,
    endless.replace(" but", ", but"),
    "Go on.",
  ]);
  expect(text).toContain("[…] Always round down.");
  expect(text).toContain("never push to main");
});

test("the quotes fit, every line is quoted, and what fits is whole", () => {
  const piece = fc.constantFrom(...TO_KEEP, PADDING, "\n", "\n## Rules\n", "```", "😀", "x".repeat(700));
  const prompt = fc.record({
    text: fc.array(piece, { minLength: 1, maxLength: 30 }).map((pieces) => pieces.join("")),
    rewound: fc.boolean(),
  });
  const property = fc.property(fc.array(prompt), fc.integer({ min: 0, max: 20_000 }), (prompts, room) => {
    const { quotes, leftOut, rewound } = choosePrompts(prompts, room);
    const text = quotes.join("\n\n");
    expect(text.length).toBeLessThanOrEqual(room);
    expect(text.split("\n").filter((line) => !/^(> |Prompt \d+:$|$)/.test(line))).toEqual([]);
    expect(quotes.length + leftOut + rewound).toBe(prompts.length);
    expect(choosePrompts(prompts, 1e6)).toMatchObject({ leftOut: 0, shortened: 0 });
  });
  fc.assert(property, { seed: 1, numRuns: 100 });
});
