import { existsSync } from "node:fs";
import { expandStars } from "../programs/expand-stars.ts";
import { allowCommand } from "./grants.ts";

// NVIDIA's, AMD's and WSL's. A render node alone is mostly a laptop's display, which nobody trains on.
const SIGNS = ["/dev/nvidiactl", "/dev/kfd", "/dev/dxg"];
/** The drivers read the bus's layout, and find their libraries through these. */
export const GPU_FILES = ["/sys", "/opt/rocm", "/opt/cuda", "/etc/OpenCL", "/etc/vulkan"];

export function hasGpu(): boolean {
  return SIGNS.some(existsSync) || (process.platform === "darwin" && process.arch === "arm64");
}

export function gpuDevices(): string[] {
  return ["nvidia*", "kfd", "dxg", "dri/renderD*"]
    .flatMap((name) => expandStars("/dev", name))
    .filter(existsSync);
}

export function hiddenGpuAdvice(project: string | null): string {
  return `This machine has a GPU that the sandbox hides. The person can expose it with: ${allowCommand("gpu", "", project)}`;
}
