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

test("seeding and a first backward pass in one cell name nothing", async (context) => {
  needs(context, "torch");
  const session = await shared.agent.start();
  await session.value(`import torch
torch.manual_seed(3)
layer = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(layer.parameters(), lr=0.5)
layer(torch.ones(2)).sum().backward()`);
  expect((await session.call("session_snapshot")).skipped_variables).toEqual([]);
}, 180_000);
