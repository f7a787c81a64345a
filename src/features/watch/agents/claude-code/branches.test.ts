import { expect, test } from "vitest";
import { emptySummary } from "../../transcripts/summary.ts";
import { ClaudeCodeDigest } from "./digest.ts";

const user = (content, more = {}) => ({ type: "user", message: { role: "user", content }, ...more });

/** By the first letter of a record's id. */
const RECORDS = {
  p: user("Go on."),
  a: { type: "assistant", message: { content: "Done." } },
  r: user([{ type: "tool_result", tool_use_id: "one", content: "" }]),
  b: user("<bash-input>ls</bash-input>"),
  m: user("Caveat: local commands follow.", { isMeta: true }),
  q: { type: "attachment", attachment: { type: "queued_command", prompt: "Also this." } },
  n: { type: "system", subtype: "turn_duration" },
  e: { type: "system", subtype: "api_error" },
  c: { type: "system", subtype: "compact_boundary" },
  s: user("A summary.", { isCompactSummary: true }),
  x: user("A subagent's task.", { isSidechain: true }),
};

// `p2<a1` has the parent a1, and `p2<` has none. Any other record follows the one before it.
test.for([
  ["two turns", "p1 a1 p2 a2 q1 p3 a3 p4<a1", "p2 q1 p3"],
  ["the first prompt", "p1 a1 p2<", "p1"],
  ["a rewind of a rewind", "p1 a1 p2 a2 p3 a3 p4<a2 a4 p5<a1", "p3 p2 p4"],
  ["before a shell command", "p1 a1 p2 a2 b1<a1", "p2"],
  ["to a shell command", "p1 a1 b1 b2 p2 a2 p3<a1", "p2"],
  ["with a note in between", "p1 a1 p2 a2 n1<a1 p3", "p2"],
  ["after a compaction", "p1 a1 c1< s1 p2 a2 p3<s1", "p2"],
  ["compactions", "p1 a1 c1< s1 p2 a2 s2< p3", ""],
  ["parallel tool calls", "p1 a1 a2 r2 r1<a1 a3 p2", ""],
  ["retries", "p1 e1 e2 a1<p1 p2", ""],
  ["a late note", "p1 a1 p2 n1<a1 a2<p2 p3", ""],
  ["a subagent in the same file", "p1 a1 x1< p2<a1", ""],
  ["records that are written again", "m1 b1 p1 a1 m1 b2 p2 a2 p1<b1", ""],
  ["two terminals", "p1 a1 p2 a2 p3<a1 a3 p4<a2", ""],
])("what is rewound: %s", ([, records, rewound]) => {
  let [summary, previous] = [emptySummary(), ""];
  for (const [uuid, parent = previous] of records.split(" ").map((one) => one.split("<"))) {
    const line = JSON.stringify({ parentUuid: parent || null, uuid, ...RECORDS[uuid[0]] });
    new ClaudeCodeDigest(summary, { name: "chat" }).addLine(Buffer.from(line), 0);
    // Any line can end a segment.
    [summary, previous] = [JSON.parse(JSON.stringify(summary)), uuid];
  }
  expect(summary.rewound?.join(" ") ?? "").toBe(rewound);
});
