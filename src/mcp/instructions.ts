export const INSTRUCTIONS = [
  "Sessionwell runs code in sandboxed sessions whose variables and files outlive a timeout, this server and this chat.",
  "Call session_start once, then pass its session_id to execute_code. session_list finds the sessions of earlier chats.",
  "Code reads the person's project at $PROJECT and writes in its own workdir. Only the person can grant it more: when a result has `blocked`, pass its remedy on to them.",
  "Before a risky step, session_snapshot saves the variables and files, to roll back to or fork from.",
  "When a result has `recovered`, read it before relying on a variable.",
  "Pass the conversation_id of an earlier result on later calls in the same chat.",
].join("\n");
