import { existsSync } from "node:fs";
import { findPaths } from "../programs/programs.ts";
import { allowCommand } from "./grants.ts";

// The GPU devices of NVIDIA, AMD and WSL. A render node alone is mostly a laptop's display, which nobody trains on.
const SIGNS = ["/dev/nvidiactl", "/dev/kfd", "/dev/dxg"];
/** The drivers read the bus's layout, and find their libraries, through these paths. */
export const GPU_FILES = ["/sys", "/opt/rocm", "/opt/cuda", "/etc/OpenCL", "/etc/vulkan"];

/** These look for a GPU once in a process's life. */
export const GPU_LIBRARIES = [
  "torch",
  "jax",
  "tensorflow",
  "cupy",
  "numba",
  "xgboost",
  "onnxruntime",
  "pynvml",
];
export const GPU_NEEDS_RESTART =
  "The GPU is granted now. A library that has already looked for one finds it only after restart=true.";

export function hasGpu(): boolean {
  return SIGNS.some(existsSync) || (process.platform === "darwin" && process.arch === "arm64");
}

export function gpuDevices(): string[] {
  return findPaths("/dev", ["nvidia*", "kfd", "dxg", "dri/renderD*"]).filter(existsSync);
}

export function hiddenGpuAdvice(project: string | null): string {
  return `This machine has a GPU that the sandbox hides. The person can expose it with: ${allowCommand("gpu", "", project)}`;
}
