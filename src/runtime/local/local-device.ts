import { existsSync } from "node:fs";
import { Refusal } from "../../core/errors.ts";
import { sessionOfRun } from "../../core/ids.ts";
import { confines, type Settings } from "../../core/settings/settings.ts";
import { lazy } from "../../core/timing.ts";
import type { Device } from "../../device/device.ts";
import { forwardOperations, type ServedBy, type SessionOperations } from "../../device/operations.ts";
import { packagesIn } from "../../device/runs.ts";
import { measureTrees } from "../../infra/files/trees.ts";
import type { ValueMask } from "../../infra/masking/value-mask.ts";
import { LANGUAGES } from "../../workers/languages.ts";
import { copyFiles } from "../copying/copy.ts";
import { pathInView } from "../files/locate.ts";
import { listFiles, readFilePart } from "../files/workdir-files.ts";
import { LocalGit } from "../git/local-git.ts";
import type { Answer, Operation, SupervisorApi } from "../link/protocol.ts";
import { packagesOf } from "../packages/listing.ts";
import { findToolchains, hasToolchain } from "../programs/toolchains.ts";
import { isSwapping } from "../supervisor/snapshot-swap.ts";
import { PointStore } from "../undo/point-store.ts";
import { orderFor } from "./install-order.ts";
import { LocalSessions } from "./local-sessions.ts";
import { LocalSnapshots } from "./local-snapshots.ts";
import { LocalStorage } from "./local-storage.ts";
import { refuseMaskedPath, refuseMaskOverValue } from "./masked-files.ts";
import { installedPackages } from "./python-finder.ts";
import type { ViewFiles } from "./view-files.ts";

const SLICE_MS = 2;
const RUNS_OR_PLANTS_CODE: Operation[] = ["start", "run", "writeFile", "undoToPoint"];

/** The sessions of this machine. */
export function localDevice(settings: Settings, sessions = new LocalSessions(settings)): Device {
  const { supervisors } = sessions;

  async function ask<Op extends Operation>(
    sessionId: string,
    op: Op,
    ...args: Parameters<SupervisorApi[Op]>
  ): Promise<Answer<Op>> {
    if (settings.team && RUNS_OR_PLANTS_CODE.includes(op))
      sessions.requireApart(sessions.recordOf(sessionId));
    return supervisors.ask(sessions.folderOf(sessionId), op, ...args);
  }

  function maskFor(sessionId: string, path: string): ValueMask {
    const mask = sessions.maskOf(sessionId);
    refuseMaskedPath(path, mask);
    return mask;
  }

  async function workdirOf(sessionId: string): Promise<string> {
    sessions.recordUnlessDamaged(sessionId);
    const folder = sessions.folderOf(sessionId);
    const { workdir } = folder;
    // A supervisor completes a roll-back that is half done before it answers.
    if (!existsSync(workdir) || isSwapping(folder)) await ask(sessionId, "status");
    return workdir;
  }

  function pathIn(sessionId: string, given: string): string {
    const { hasView, project } = sessions.recordUnlessDamaged(sessionId) ?? {};
    return hasView && project ? pathInView(sessions.folderOf(sessionId).workdir, project, given) : given;
  }

  /** Undefined for a session with no view. */
  async function viewFilesOf(sessionId: string): Promise<ViewFiles | undefined> {
    const { hasView, project } = sessions.recordUnlessDamaged(sessionId) ?? {};
    if (!hasView || !project) return undefined;
    const { ViewFiles } = await import("./view-files.ts");
    return new ViewFiles(sessions.folderOf(sessionId), project, {
      sync: () => ask(sessionId, "syncView", false),
      makePrivate: (paths) => ask(sessionId, "makePrivate", paths),
    });
  }

  const changes = lazy(async () => {
    const { LocalChanges } = await import("./local-changes.ts");
    return new LocalChanges(settings.home, Boolean(settings.team), sessions, workdirOf);
  });

  const servedHere: Pick<SessionOperations, ServedBy<"device">> = {
    async startSession(sessionId) {
      return sessions.described(sessionId, await ask(sessionId, "start"));
    },

    async sessionStatus(sessionId) {
      const folder = sessions.folderOf(sessionId);
      if (!folder.exists) return undefined;
      return { ...(await supervisors.status(folder)), workdir: folder.workdir };
    },

    async sessionUse(sessionId, isExact) {
      const folder = sessions.folderOf(sessionId);
      if (!folder.exists) return undefined;
      const use = await supervisors.use(folder, isExact);
      if (use) return use;
      const view = await viewFilesOf(sessionId).catch(() => undefined);
      const diskBytes = await (view?.measure(SLICE_MS) ?? measureTrees([folder.path], SLICE_MS));
      return { isLive: false, memoryBytes: 0, diskBytes, cpuSeconds: 0 };
    },

    async setShare(sessionId, share, wakes) {
      await (wakes ? ask(sessionId, "share", share) : supervisors.share(sessions.folderOf(sessionId), share));
    },

    async inspectSession(sessionId) {
      const ofInterpreter = installedPackages(sessions.recordOf(sessionId).interpreter);
      const details = await ask(sessionId, "inspect");
      return { ...details, packages: packagesOf(sessions.folderOf(sessionId).workdir, ofInterpreter) };
    },

    outlineSession: (sessionId, saves) => ask(sessionId, "outline", saves),

    run: (sessionId, request, view) =>
      ask(sessionId, "run", { ...request, canInstall: settings.install, isRemote: settings.team }, view),

    async install(sessionId, runId, wanted, view, by) {
      if (!settings.install) {
        throw new Refusal(
          "permission_denied",
          "Installing packages is turned off here, by SESSIONWELL_INSTALL=off.",
          "Use the packages that session_inspect lists, or ask the person to install this one.",
        );
      }
      const order = orderFor(wanted, sessions.recordOf(sessionId), settings);
      const names = packagesIn(wanted).map(({ name, version }) => (version ? `${name} ${version}` : name));
      const code = `${order.installer} ${names.join(", ")}`;
      return ask(sessionId, "run", { runId, language: "install", code, order, by }, view);
    },

    async readHistory(sessionId, query) {
      const { readLocalHistory } = await import("./local-history.ts");
      return readLocalHistory(sessions, sessionId, query);
    },

    async undoableRuns(sessionId) {
      const names = new PointStore(sessions.folderOf(sessionId).path).names();
      return names.map(({ id }) => id).filter(sessionOfRun);
    },

    async undoTo(sessionId, ...rest) {
      const undone = await ask(sessionId, "undoToPoint", ...rest);
      return { ...sessions.described(sessionId, undone), session: sessions.recordOf(sessionId) };
    },

    countChanges: async (sessionId) => (await changes()).count(sessionId),
    readChanges: async (sessionId, query) => (await changes()).read(sessionId, query),
    keepChanges: async (sessionId) => (await changes()).keep(sessionId),

    async listFiles(sessionId, given, after, most) {
      const path = pathIn(sessionId, given);
      const [workdir, mask] = [await workdirOf(sessionId), maskFor(sessionId, path)];
      const view = await viewFilesOf(sessionId);
      return view ? view.list(path, after, most, mask) : listFiles(workdir, path, after, most, mask);
    },

    async readFile(sessionId, given, offset, most) {
      const path = pathIn(sessionId, given);
      const [workdir, mask] = [await workdirOf(sessionId), maskFor(sessionId, path)];
      const view = await viewFilesOf(sessionId);
      return view ? view.read(path, offset, most, mask) : readFilePart(workdir, path, offset, most, mask);
    },

    async writeFile(sessionId, given, base64) {
      const path = pathIn(sessionId, given);
      await refuseMaskOverValue(await workdirOf(sessionId), path, base64, maskFor(sessionId, path));
      // The supervisor writes, since it knows the disk in use and which files are a run's own.
      return ask(sessionId, "writeFile", path, base64);
    },
  };

  return {
    ...forwardOperations(async ({ name, sessionId, args }) =>
      supervisors.forward(sessions.folderOf(sessionId), name, args),
    ),
    ...servedHere,
    snapshots: new LocalSnapshots(settings, sessions),
    storage: new LocalStorage(settings.home, sessions),
    git: new LocalGit(),
    applier: changes,
    hasOwnSettings: false,
    languages: () =>
      sessions.python.find().then(
        () => {
          const toolchains = findToolchains(settings.userHome);
          return LANGUAGES.filter((language) => hasToolchain(toolchains, language));
        },
        () => [],
      ),
    confinesCode: () => sessions.sandbox().then(confines, () => true),
    async requireRunsCode() {
      await sessions.newSetup("");
    },
    sessionsToIndex: async () => sessions.ids(),
    createSession: (request) => sessions.create(request, () => sessions.newSetup(request.sessionId)),
    readSession: async (sessionId) => sessions.folderOf(sessionId).readRecord(),
    removeSession: (sessionId) => sessions.remove(sessionId),
    async copyFiles(sessionId, asked, observer) {
      const request = { ...asked, workdirPath: pathIn(sessionId, asked.workdirPath) };
      const workdir = await workdirOf(sessionId);
      let written: string[] = [];
      const admit = (paths: string[], growth: number) => {
        written = paths;
        return ask(sessionId, "admitFiles", paths, growth);
      };
      const view = await viewFilesOf(sessionId);
      if (!view) return copyFiles(workdir, request, observer, admit);
      const copied = await view.copy(request, observer, admit);
      return { ...copied, note: await (await changes()).lineFor(sessionId, written) };
    },
  };
}
