import { expect, test } from "vitest";
import { questionIn } from "./question.ts";

test.each([
  ["All pass. **Commit now?**", "Commit now?"],
  ["Is v1.2 right? Or the next?", "Is v1.2 right? Or the next?"],
  ["Which do you prefer?\n\n1. Tabs\n2. Spaces\n\nLet me know.", "Which do you prefer?"],
  ["Shall I run this?\n```sh\nrm x\n```", "Shall I run this?"],
  ["Want me to push? It is safe.", "Want me to push?"],
  ["好了。要删除旧表吗？", "要删除旧表吗？"],
  ["Do you want tabs, e.g. in Go, or not?", "Do you want tabs, e.g. in Go, or not?"],
  ["Done. Would you like me to:\n1. Push\n2. Wait", "Would you like me to: 1. Push 2. Wait"],
  ["Which do you prefer?\n\n| a | b |\n| - | - |", "Which do you prefer?"],
  ["I changed:\n- a\n- b", undefined],
  ["## Why did you see it?\nThe path was wrong.", undefined],
  ["Why did it fail? The path was wrong.", undefined],
  ["Use `a?` or https://host/?q=1", undefined],
  ["```\nready?", undefined],
  ["It prints:\n> Are you sure?", undefined],
  ["Should I?\nI did.\nAll done.", undefined],
])("%j asks %j", (reply, question) => {
  expect(questionIn(reply)).toBe(question);
});
