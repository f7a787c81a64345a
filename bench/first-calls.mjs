/** Times the first calls of a new server and of a new kernel. It is a program of its own, so that both clients are new too. */
import { inTurns, newSession, print42, repeat, startPeer, timed, withServer } from "./support.mjs";

const CALLS = 500;
const CALLS_PER_TURN = 25;

await withServer(async (server) => {
  const peer = startPeer("ipykernel_peer.py", server.env);
  try {
    // The answer comes once the kernel has run its first cell, as the session then does.
    await peer.ask("version");
    const session = await newSession(server);
    const times = await inTurns(CALLS / CALLS_PER_TURN, {
      ours: () => repeat(CALLS_PER_TURN, () => timed(() => print42(server, session))),
      kernel: () => peer.ask(`warm ${CALLS_PER_TURN}`),
    });
    console.log(JSON.stringify(times));
  } finally {
    await peer.close();
  }
});
