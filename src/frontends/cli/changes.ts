import { existsSync, readFileSync } from "node:fs";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { Refusal } from "../../core/errors.ts";
import { isSessionId } from "../../core/ids.ts";
import { trueName } from "../../core/letter-case.ts";
import { isWithin } from "../../core/paths.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { counted } from "../../core/text.ts";
import { visible } from "../../core/visible.ts";
import { type Applied, type ApplyPlan, type ChangesPage, commandInPatch } from "../../device/changes.ts";
import * as tools from "../../features/changes/command-tools.ts";
import {
  COMMITS_STAY,
  describeApplied,
  describeOmitted,
  describePlan,
  describeTakenBack,
} from "../../features/changes/wording.ts";
import { PATCHES_FOLDER } from "../../infra/home/home.ts";
import { confirm, EXIT, type JsonOption, printRemarks, UsageError } from "./terminal.ts";
import { ToolClient } from "./tool-client.ts";

/** A terminal gets a diff to read. A pipe or a file gets a patch for `git apply`. */
export async function diff(
  settings: Settings,
  session: string,
  given: string[],
  { json }: JsonOption,
): Promise<void> {
  const client = await open(settings);
  const target = await targetOf(client, settings, session, given);
  const form = json || process.stdout.isTTY ? "text" : "patch";
  const ask = (cursor?: string) => client.ask<ChangesPage>(tools.readDiff, { ...target, form, cursor });
  const first = await ask();
  const leftOut = new Map<string, ChangesPage["left_out"][number]>();
  let text = "";
  for (let page: ChangesPage | undefined = first; page; ) {
    for (const one of page.left_out) leftOut.set(one.path, one);
    if (json) text += page.diff;
    else process.stdout.write(form === "patch" ? Buffer.from(page.diff, "latin1") : visible(page.diff));
    page = page.next_cursor ? await ask(page.next_cursor) : undefined;
  }
  const omitted = { left_out: [...leftOut.values()], ignored: first.ignored };
  const { changes, note } = first;
  if (json) return console.log(JSON.stringify({ ok: true, changes, diff: text, ...omitted, note }));
  printRemarks([
    ...(note ? [note] : []),
    ...describeOmitted(omitted),
    ...(first.has_commits ? [COMMITS_STAY] : []),
    ...(first.change_count === 0 ? ["There are no changes."] : []),
  ]);
}

export async function apply(
  settings: Settings,
  session: string | undefined,
  given: string[],
  options: JsonOption & { yes?: boolean; undo?: string },
): Promise<void> {
  if ((session === undefined) === (options.undo === undefined))
    throw new UsageError("Give a session, or --undo with the id that an apply printed.");
  const client = await open(settings);
  if (session === undefined)
    return void (await client.perform<Applied>(
      tools.takeBackApply,
      { apply_id: options.undo },
      options,
      (done) => [describeTakenBack(done)],
    ));
  const target = await targetOf(client, settings, session, given);
  const plan = await client.ask<ApplyPlan>(tools.planApply, target);
  const { apply_id } = plan;
  // The question goes to stderr, so a person who answers it must see the diff there if stdout is elsewhere.
  const willAsk = apply_id !== null && !options.yes && process.stdin.isTTY;
  if (!options.json) console.log(describePlan(plan));
  if (willAsk && (options.json || !process.stdout.isTTY)) console.error(describePlan(plan));
  if (apply_id && (options.yes || (await confirm(`Apply ${counted(plan.changes.length, "change")}?`)))) {
    // The write is short, and would be left half done.
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, () => {});
    const applied = await client.ask<Applied>(tools.applyPlan, { session_id: target.session_id, apply_id });
    return console.log(
      options.json
        ? JSON.stringify({ ...plan, ...applied, changes: plan.changes })
        : describeApplied(applied),
    );
  }
  if (apply_id) await client.ask(tools.discardPlan, { apply_id });
  // A script must not take a change that it named, and that was left out, for applied.
  const isMissed = given.length > 0 && plan.left_out.length + plan.ignored > 0;
  const ok = !apply_id && plan.conflicts.length === 0 && !isMissed;
  if (!ok) process.exitCode = EXIT.failure;
  if (options.json) console.log(JSON.stringify({ ...plan, ok, apply_id: null }));
  else if (apply_id)
    console.log(`Nothing was changed.${willAsk ? "" : " With no terminal to ask at, pass --yes to apply."}`);
}

async function open(settings: Settings): Promise<ToolClient> {
  const client = await ToolClient.open(settings);
  printRemarks((await client.ask<{ notes: string[] }>(tools.recoverApplies, {})).notes);
  return client;
}

/** In the project, a path is relative to the current folder, as for git. Elsewhere it is relative to the project. */
async function targetOf(client: ToolClient, { home }: Settings, session: string, given: string[]) {
  const session_id = await client.sessionIdOf(session);
  const project = await client.projectOf(session_id);
  const patch = join(home, PATCHES_FOLDER, `${session_id}.patch`);
  if (isSessionId(session_id) && !project && existsSync(patch)) {
    const bytes = readFileSync(patch);
    const command = commandInPatch(bytes.toString("utf8", 0, bytes.indexOf("\n")));
    throw new Refusal(
      "not_found",
      `The session ${session_id} has ended.`,
      `Its changes are kept as a patch for git: ${command ?? patch}`,
    );
  }
  const paths = given.map((path) => {
    if (!project || path === "") return path;
    // The last name is not resolved, since the change may be to a link.
    const whole = isWithin(project, trueName(path))
      ? trueName(path)
      : join(trueName(dirname(resolve(path))), basename(resolve(path)));
    return isAbsolute(path) || isWithin(trueName("."), project) || isWithin(whole, project) ? whole : path;
  });
  return { session_id, paths };
}
