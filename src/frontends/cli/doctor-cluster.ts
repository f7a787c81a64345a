import type { App } from "../../app.ts";
import type { ClusterSettings } from "../../cluster/settings.ts";
import { Fleet } from "../../team/devices/fleet.ts";

/** The outcome of one of `doctor`'s checks. */
export interface Finding {
  status: "ok" | "warn" | "fail";
  detail: string;
  remedy?: string;
}

export function clusterExaminations(
  { nats, s3 }: ClusterSettings,
  open: () => Promise<App>,
): [string, () => Promise<Finding>][] {
  const answering = (name: "nats" | "s3", place: string) => async (): Promise<Finding> => {
    await (await open()).checks?.[name]();
    return { status: "ok", detail: `Answers at ${place}.` };
  };
  return [
    ["nats", answering("nats", nats.urls.map((url) => new URL(url).host).join(", "))],
    ["s3", answering("s3", `s3://${s3.bucket}/${s3.prefix}`)],
    ["devices", async () => checkDevices(await open())],
  ];
}

async function checkDevices({ db }: App): Promise<Finding> {
  const devices = await new Fleet(db, true).devices();
  const others = devices.filter(({ state }) => state !== "ready");
  const ready = devices.length - others.length;
  const reasons = others.map(({ name, state, refusal }) =>
    state === "refusing" ? `${name}: ${refusal}` : `${name} is ${state}.`,
  );
  const detail = [`${ready} of ${devices.length} ready.`, ...reasons].join(" ");
  if (ready === 0) return { status: "fail", detail, remedy: "Start one with: sessionwell device" };
  return others.length > 0
    ? { status: "warn", detail, remedy: "See sessionwell device list." }
    : { status: "ok", detail };
}
