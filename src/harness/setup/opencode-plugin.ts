// Forwards OpenCode's events to `agentpost hook opencode`.
// `agentpost setup` rewrites this file. To keep your own edits, delete this line.

import { execFile } from "node:child_process";
import type { Hooks, Plugin } from "@opencode-ai/plugin";
import type { UserMessage } from "@opencode-ai/sdk";

type Settings = { program: string; options: string[]; timeoutMs: number; wake: boolean; editTools: string[] };
type HookResponse = { additionalContext?: string; reason?: string; permissionDecisionReason?: string };
type Session = { latestPrompt: UserMessage; parentID: string | undefined; hasFailed: boolean };
/** OpenCode passes on an MCP tool's result before it converts that to `output`. */
type ToolResult = { output?: string; content?: { type: string; text?: string }[] };

declare const SETTINGS: Settings;
/** Text before a tool call also counts as a stop, so one block for each turn is too few. */
const MAX_BLOCKS_PER_TURN = 3;

/** The event fields for a call of an edit tool. The arguments of other tools are not forwarded. */
function describeEdit(tool: string, args: unknown): object | undefined {
  return SETTINGS.editTools.includes(tool) ? { tool_name: tool, tool_input: args } : undefined;
}

export const AgentpostPlugin: Plugin = async ({ client, directory }): Promise<Hooks> => {
  const sessions = new Map<string, Session>();
  const blockCounts = new Map<string, number>();
  const disposal = new AbortController();
  /** OpenCode does not await `event`, so the hooks that follow a compaction do. */
  let compactionHook: Promise<unknown> | undefined;

  /** Never rejects, because that would fail the prompt or the tool call. */
  async function runHook(name: string, id: string, fields = {}, wake = false): Promise<HookResponse> {
    await compactionHook;
    const args = ["hook", "opencode", ...SETTINGS.options, ...(wake ? ["--wake"] : [])];
    const options = { signal: disposal.signal, timeout: wake ? 0 : SETTINGS.timeoutMs };
    const agent_id = sessions.get(id)?.parentID && id;
    const event = { hook_event_name: name, session_id: id, agent_id, cwd: directory, ...fields };
    return new Promise<string>((resolve) => {
      const child = execFile(SETTINGS.program, args, options, (error, stdout, stderr) => {
        const message = stderr || error?.message;
        if (message && !disposal.signal.aborted) {
          client.app.log({ body: { service: "agentpost", level: "warn", message } }).catch(() => {});
        }
        resolve(stdout);
      });
      child.stdin?.on("error", () => {}).end(JSON.stringify(event));
    })
      .then((stdout): HookResponse => JSON.parse(stdout))
      .catch((): HookResponse => ({}));
  }

  /** Runs the `Stop` hook, and submits the notification that it returns. */
  async function forwardStop(id: string, wake: boolean): Promise<void> {
    const blockCount = blockCounts.get(id) ?? 0;
    const fields = { stop_hook_active: blockCount >= MAX_BLOCKS_PER_TURN };
    const { reason: text } = await runHook("Stop", id, fields, wake);
    const prompt = sessions.get(id)?.latestPrompt;
    if (!text || !prompt) return;
    if (!wake) blockCounts.set(id, blockCount + 1);
    // Without `agent`, a session in plan mode would continue with the default agent's permissions.
    const { agent, model } = prompt;
    const variant = "variant" in model ? model.variant : undefined;
    const body = { agent, model, variant, noReply: !wake, parts: [{ type: "text" as const, text }] };
    const request = { path: { id }, body, throwOnError: true };
    try {
      await (wake ? client.session.promptAsync(request) : client.session.prompt(request));
    } catch {
      await runHook("NotificationFailure", id);
    }
  }

  return {
    "chat.message": async ({ sessionID }, { message, parts }) => {
      const name = sessions.has(sessionID) ? "UserPromptSubmit" : "SessionStart";
      const { data } = await client.session.get({ path: { id: sessionID } });
      sessions.set(sessionID, { latestPrompt: message, parentID: data?.parentID, hasFailed: false });
      const prompt = parts.filter((part) => part.type === "text").find((part) => !part.synthetic);
      const { additionalContext: text } = await runHook(name, sessionID, { prompt: prompt?.text });
      if (!text) return;
      // Parts are ordered by id.
      const id = `${parts.at(-1)?.id ?? `prt_${message.id}`}-agentpost`;
      parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true });
    },
    "tool.execute.before": async ({ sessionID, tool }, { args }) => {
      const edit = describeEdit(tool, args);
      if (!edit) return;
      const { permissionDecisionReason: reason } = await runHook("PreToolUse", sessionID, edit);
      // OpenCode skips the tool, and passes the error to the model.
      if (reason) throw new Error(reason);
    },
    "tool.execute.after": async ({ sessionID, tool, args }, result: ToolResult) => {
      const { additionalContext: text } = await runHook("PostToolUse", sessionID, describeEdit(tool, args));
      if (!text) return;
      // OpenCode truncates the end of a long MCP result.
      if (result.content) result.content.unshift({ type: "text", text });
      else result.output = `${result.output ?? ""}\n\n${text}`;
    },
    // This is the last event that OpenCode awaits. A prompt that is added now extends the turn.
    "experimental.text.complete": ({ sessionID }) => forwardStop(sessionID, false),
    event: async ({ event }) => {
      if (event.type === "session.compacted") {
        compactionHook = runHook("PostCompact", event.properties.sessionID);
      } else if (event.type === "session.error") {
        const session = sessions.get(event.properties.sessionID ?? "");
        if (session) session.hasFailed = true;
      } else if (event.type === "session.idle") {
        const id = event.properties.sessionID;
        blockCounts.delete(id);
        // An interrupted turn also fails, and must not restart.
        if (SETTINGS.wake && sessions.get(id)?.hasFailed === false) void forwardStop(id, true);
      }
    },
    dispose: async () => disposal.abort(),
  };
};
