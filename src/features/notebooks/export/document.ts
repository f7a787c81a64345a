/** A session as the writers get it. */
import { counted } from "../../../core/text.ts";
import type { Device } from "../../../device/device.ts";
import { maskedNamesIn } from "../../../infra/masking/masks.ts";
import { type Mentions, mentionsIn } from "../setup/mentions.ts";
import { type Inputs, inputsOf } from "./inputs.ts";
import type { Source } from "./source.ts";
import { isCode, isCutShort, type Step, stepsOf, whyNotRun } from "./steps.ts";

const MOST_NAMED = 10;

export interface Document extends Source {
  steps: Step[];
  mentions: Mentions;
  inputs: Inputs;
  /** What the export lacks, for the person to know before running it. */
  notes: string[];
}

export async function documentOf(device: Device, source: Source): Promise<Document> {
  const runs = source.runs.filter((run) => !whyNotRun(run));
  const mentions = mentionsIn(runs);
  const made = new Set(runs.flatMap(({ files = [] }) => files));
  const { sessionId } = source.record;
  const written = new Set(source.runs.flatMap(({ writes = [] }) => writes));
  const others = new Set(source.othersFiles);
  const firstRunMs = Date.parse(runs[0]?.submitted_at ?? "");
  const inputs = await inputsOf(device, sessionId, mentions, made, others, written, firstRunMs);
  const steps = stepsOf({ ...source, inputs });
  const apart = Object.keys(inputs.files).filter((path) => !inputs.files[path]);
  const { altered } = inputs;
  const origin = source.places.hasView ? "from the project where it has them, and otherwise " : "";
  const masked = [...new Set(runs.flatMap(({ code, stdin = "" }) => maskedNamesIn(code + stdin)))];
  const cut = source.runs.filter(isCutShort).length;
  const lacking = steps.filter((step) => isCode(step) && step.mayLack).map(({ run }) => String(run.number));
  const notes = [
    ...source.gaps,
    cut > 0 && `An earlier release kept only the start of ${counted(cut, "run")}.`,
    lacking.length > 0 &&
      `These runs may fail, since they may need a result by its number, or what a run that is only text had set: ${some(lacking)}.`,
    masked.length > 0 && `The code holds masks in place of granted values. Put in: ${masked.join(", ")}.`,
    altered.length > 0 &&
      `These files come ${origin}as cells have left them, so put the originals in their place to get the same results: ${some(altered)}.`,
    apart.length > 0 &&
      `These files are copied from the session's workdir, or else from the folder that the export runs in: ${some(apart)}.`,
    inputs.secrets.length > 0 && `These secret files are left out: ${some(inputs.secrets)}.`,
  ].filter((note) => note !== false);
  return { ...source, steps, mentions, inputs, notes };
}

function some(names: string[]): string {
  const more = names.length - MOST_NAMED;
  return names.slice(0, MOST_NAMED).join(", ") + (more > 0 ? ` and ${more} more` : "");
}

/** The packages that were installed into the session, and those of the interpreter that a cell imports. */
export function packageLines({ packages, runs }: Source): string[] {
  const imported = new Set(mentionsIn(runs).names.map((name) => name.toLowerCase()));
  const isImported = (name: string) => imported.has(IMPORTED_AS[name] ?? name.replaceAll("-", "_"));
  const used = packages.filter(
    ({ name, language }) => language || isImported(name.toLowerCase().replaceAll("_", "-")),
  );
  const pip = used.filter(({ language }) => language !== "node").map((one) => `${one.name}==${one.version}`);
  const npm = used.filter(({ language }) => language === "node").map((one) => `${one.name}@${one.version}`);
  return [
    ...(pip.length > 0 ? [`pip install ${pip.join(" ")}`] : []),
    ...(npm.length > 0 ? [`npm install ${npm.join(" ")}`] : []),
  ];
}

const IMPORTED_AS: Record<string, string> = {
  "scikit-learn": "sklearn",
  "scikit-image": "skimage",
  pillow: "pil",
  pyyaml: "yaml",
  beautifulsoup4: "bs4",
  "opencv-python": "cv2",
};

export function introduction({ record, variable }: Source): string {
  const part = variable ? `The runs that made ${variable} in` : "The runs of";
  return `${part} the Sessionwell session ${record.sessionId}, which had Python ${record.interpreter.version}.`;
}

/** The lines at the top of a script, without their comment marks. */
export function heading(document: Document): string {
  const needs = packageLines(document);
  const packages = needs.length > 0 ? ["It had these packages:", ...needs.map((line) => `  ${line}`)] : [];
  return [document.title, introduction(document), ...packages, ...document.notes].join("\n");
}
