/** A cluster's front end needs no interpreter or sandbox, so its services are tried in their place. */
import { type App, openApp } from "../../app.ts";
import type { ClusterSettings } from "../../cluster/settings.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { lazy } from "../../core/timing.ts";
import { Fleet } from "../../team/devices/fleet.ts";
import { type Check, check, type Finding } from "./finding.ts";

export async function checkCluster(settings: Settings, { nats, s3 }: ClusterSettings): Promise<Check[]> {
  const open = lazy(() => openApp(settings));
  const answers = (name: "nats" | "s3", place: string) =>
    check(name, async () => {
      await (await open()).checks?.[name]();
      return { status: "ok", detail: `Answers at ${place}.` };
    });
  return [
    await answers("nats", nats.urls.map((url) => new URL(url).host).join(", ")),
    await answers("s3", `s3://${s3.bucket}/${s3.prefix}`),
    await check("devices", async () => checkDevices(await open())),
  ];
}

async function checkDevices({ db }: App): Promise<Finding> {
  const devices = await new Fleet(db, true).devices();
  const others = devices.filter(({ state }) => state !== "ready");
  const ready = devices.length - others.length;
  // A device is named after its host, which the report must not show.
  const reasons = others.map(({ state, refusal }) =>
    state === "refusing" ? `One refuses: ${refusal}` : `One is ${state}.`,
  );
  const detail = [`${ready} of ${devices.length} ready.`, ...reasons].join(" ");
  if (ready === 0) return { status: "fail", detail, remedy: "Start one with: sessionwell device" };
  return others.length > 0
    ? { status: "warn", detail, remedy: "See sessionwell device list." }
    : { status: "ok", detail };
}
