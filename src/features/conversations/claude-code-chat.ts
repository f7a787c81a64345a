// The prefix that names a Claude Code session as a host's chat. Conversations store the name.
const PREFIX = "claude-code:";

export function hostChatOf(claudeCodeSessionId: string): string {
  return PREFIX + claudeCodeSessionId;
}

export function claudeCodeIdOf(hostChat: string | undefined): string | undefined {
  return hostChat?.startsWith(PREFIX) ? hostChat.slice(PREFIX.length) : undefined;
}
