import { expect, test } from "vitest";
import { TORCH } from "./support/library-cases.ts";
import { compare } from "./support/oracle.ts";
import { needs, torchPython } from "./support/programs.ts";
import { sharedWorld } from "./support/world.ts";

const shared = sharedWorld(torchPython ? { SESSIONWELL_PYTHON: torchPython } : {});

test("training goes on as it would have, and only a graph that backward could still use is named", async (context) => {
  needs(context, "torch");
  const cells = [`${TORCH.cells[0]}\nwith torch.enable_grad(): pending = (weights * weights).sum()`];
  expect(await compare(shared, { cells, probe: [...TORCH.probe, "pending"], by: "crash" })).toMatchObject({
    failures: [],
    differences: [],
    named: [{ name: "autograd graph of pending" }],
  });
}, 180_000);
