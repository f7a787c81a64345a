import type { RefusalCode } from "../../core/errors.ts";
import type {
  Promised,
  RunReport,
  RunRequest,
  RunState,
  RunView,
  SessionDetails,
  SessionStatus,
} from "../device.ts";

/** Servers and supervisors speak JSON lines. The supervisor's first line is a `Greeting`. */
export const PROTOCOL_VERSION = 1;

export interface Greeting {
  protocol: number;
}

/** Each of these is safe to repeat, which is what a server does when the connection drops. */
export interface SupervisorApi {
  start(): Promise<{ unenforced: Promised[] }>;
  status(): Promise<Omit<SessionStatus, "workdir">>;
  inspect(): Promise<Omit<SessionDetails, "packages">>;
  run(request: RunRequest, view: RunView): Promise<RunReport>;
  inspectRun(runId: string, view: RunView): Promise<RunReport>;
  cancelRun(runId: string): Promise<{ cancelled: boolean; state: RunState }>;
  writeFile(path: string, base64: string): Promise<{ path: string; size: number }>;
  /** Answers once the sandbox is gone, then exits. Every protocol version keeps this one. */
  stop(): Promise<void>;
}

/** The server that made a request. An operation gets it after its own arguments. */
export interface Peer {
  readonly isGone: boolean;
}

export type Operation = keyof SupervisorApi;
export type Answer<Op extends Operation> = Awaited<ReturnType<SupervisorApi[Op]>>;

export interface WireRequest {
  id: number;
  op: Operation;
  args: unknown[];
}

export interface WireReply {
  id: number;
  value?: unknown;
  refusal?: { code: RefusalCode; message: string; remedy: string };
}
