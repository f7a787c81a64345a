import type { JSX } from "preact";
import { call, type Device } from "../api.ts";
import { counted, dotted, formatBytes, MB } from "../format.ts";
import { SECOND, useLive } from "../live.ts";
import { Badge, Empty, Loaded, When } from "../parts/text.tsx";

const [HIGH, CRITICAL] = [0.75, 0.9];

export function Devices(): JSX.Element {
  const live = useLive(() => call("device_list"), 2 * SECOND);
  const devices = live.data?.devices ?? [];
  return (
    <main class="devices">
      <h1 class="unseen">Devices</h1>
      <Loaded live={live}>
        {() =>
          devices.length === 0 ? (
            <Empty title="No devices" text="Start one with `sessionwell device`, and sessions can run." />
          ) : (
            <ul>
              {devices.map((device) => (
                <DeviceCard key={device.device_id} device={device} />
              ))}
            </ul>
          )
        }
      </Loaded>
    </main>
  );
}

function DeviceCard({ device }: { device: Device }): JSX.Element {
  const { sessions, most_sessions, load, cores, memory_mb, free_memory_mb } = device;
  return (
    <li class="card">
      <span class="line">
        <strong>{device.name}</strong>
        <Badge word={device.state} />
      </span>
      {device.state === "down" ? (
        <p>
          Last seen <When at={device.last_seen_at} />.{" "}
          {sessions > 0 && `Its ${counted(sessions, "session")} will wake on another device.`}
        </p>
      ) : (
        <dl>
          <Meter name="Sessions" share={sessions / most_sessions} text={`${sessions} of ${most_sessions}`} />
          <Meter name="Load" share={load / cores} text={`${load.toFixed(2)} on ${counted(cores, "core")}`} />
          <Meter
            name="Memory"
            share={1 - free_memory_mb / memory_mb}
            text={`${formatBytes(free_memory_mb * MB)} free`}
          />
        </dl>
      )}
      {device.state === "refusing" && <p class="notice">{device.refusal}</p>}
      <p class="meta">
        {dotted(`${formatBytes(device.free_disk_mb * MB)} of disk free`, `version ${device.version}`)}
      </p>
      <p class="meta">{device.languages.join(", ")}</p>
    </li>
  );
}

function Meter({ name, share, text }: { name: string; share: number; text: string }): JSX.Element {
  return (
    <>
      <dt>{name}</dt>
      <dd class={`gauge ${share >= CRITICAL ? "bad" : share >= HIGH ? "warn" : ""}`}>
        <progress max={1} value={share || 0} aria-label={name} />
        {text}
      </dd>
    </>
  );
}
