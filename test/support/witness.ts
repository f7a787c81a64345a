import { createServer } from "node:net";
import { createInterface } from "node:readline";
import { listening } from "./services.ts";

/** Hears from code directly, outside everything that a fault can roll back. Sessions need `address` granted. */
export class Witness {
  static async start() {
    const witness = new Witness();
    const server = createServer((socket) => {
      socket.on("error", () => {});
      createInterface(socket)
        .on("error", () => {})
        .on("line", (line) => {
          witness.hear(...line.split(" "));
          socket.write("!");
        });
    });
    witness.port = await listening(server);
    witness.address = `127.0.0.1:${witness.port}`;
    return witness;
  }

  /** Every execution, by the name that it gave. */
  runs = [];
  /** By session: its interpreters, with a new entry each time that another one is heard. */
  turns = new Map();

  hear(session, interpreter, run) {
    if (run) this.runs.push(run);
    const turns = this.turns.get(session) ?? [];
    if (turns.at(-1) !== interpreter) this.turns.set(session, [...turns, interpreter]);
  }

  /** Python that reports one execution, and has its interpreter report itself ten times a second from then on. */
  code(session, run) {
    return `
def report(sys, os, socket, time, _thread):
    def say(words):
        with socket.create_connection(("127.0.0.1", ${this.port})) as line:
            line.sendall(f"${session} {sys.witnessed} {words}\\n".encode())
            line.recv(1)
    def pulse():
        while True:
            time.sleep(0.1)
            try: say("")
            except OSError: pass
    if not hasattr(sys, "witnessed"):
        sys.witnessed = os.urandom(8).hex()
        _thread.start_new_thread(pulse, ())
    say("${run}")
report(*map(__import__, ["sys", "os", "socket", "time", "_thread"]))
del report
`;
  }
}
