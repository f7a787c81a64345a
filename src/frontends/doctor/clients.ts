import type { Settings } from "../../core/settings/settings.ts";
import { clientsOf } from "../setup/clients.ts";
import { registrationsIn } from "../setup/steps.ts";
import type { Finding } from "./finding.ts";

export function checkClients(settings: Settings): Finding {
  const found = registrationsIn(clientsOf(settings, process.env, process.platform));
  const remedy = "Run sessionwell setup.";
  if (found.length === 0) return { status: "warn", detail: "Registered with none for this user.", remedy };
  const names = found.map(({ name, gone, unhooked }) => {
    const fault = gone ? `${gone} is gone` : unhooked?.reason;
    return fault ? `${name} (${fault})` : name;
  });
  const detail = `Registered with ${names.join(", ")}.`;
  const steps = found.flatMap(({ gone, unhooked }) =>
    gone ? remedy : unhooked ? (unhooked.step ?? remedy) : [],
  );
  return steps.length > 0
    ? { status: "warn", detail, remedy: [...new Set(steps)].join(" ") }
    : { status: "ok", detail };
}
