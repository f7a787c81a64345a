import { expect, test } from "vitest";
import { CLUSTER_FORMAT, type DeviceStatus } from "../format.ts";
import type { LiveDevice } from "./placer.ts";
import { NO_ANSWER, noDeviceFor, Placer } from "./placer.ts";

function device(name: string, languages: DeviceStatus["languages"], isDraining = false): LiveDevice {
  const room = { cores: 2, load: 0, liveSessions: 0, mostSessions: 2, memoryMb: 900, freeMemoryMb: 900 };
  const status = { format: CLUSTER_FORMAT, version: "1", languages, refusal: null, freeDiskMb: 900, ...room };
  return { id: name, name, isDraining, status, statusAgeMs: 0 };
}

const [plain, withRust] = [device("plain", ["python3"]), device("big", ["python3", "rust"])];
const draining = device("old", ["python3", "rust"], true);

test("a session goes only to a device with its language that is not draining", () => {
  expect(new Placer().choose([plain, draining, withRust], { language: "rust" }, new Map())).toBe(withRust);
});

test.for<[LiveDevice[], string | undefined, string, string]>([
  [[plain], undefined, "dependency_missing", "No device has the language rust."],
  [[plain, draining], undefined, "dependency_missing", "Every device with rust is draining"],
  [[withRust, draining], NO_ANSWER, "dependency_missing", "big: it does not answer. old: it is draining."],
  [[withRust], "The device big is short of disk.", "resource_exhausted", "session. The device big is short"],
])("the refusal says what is lacking: %#", ([devices, answer, code, words]) => {
  const passed = new Map(answer ? [[withRust.id, answer]] : []);
  expect(new Placer().choose(devices, { language: "rust" }, passed)).toBeUndefined();
  const refusal = noDeviceFor(devices, { language: "rust" }, passed);
  expect([refusal.code, refusal.message]).toEqual([code, expect.stringContaining(words)]);
});
