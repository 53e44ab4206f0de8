// One turn with an approval, through the unmodified TypeScript SDK. It prints
// each event, and picks the stream up again wherever it breaks.
const assert = require("node:assert/strict");
const { Anthropic } = require("@anthropic-ai/sdk");

async function main(message, variables) {
  const { beta } = new Anthropic(); // ANTHROPIC_BASE_URL and ANTHROPIC_API_KEY
  const agent = await beta.agents.create({
    name: "careful",
    model: "claude-sonnet-4-5",
    system: "Mind the marmalade.",
    tools: [{ type: "agent_toolset_20260401", default_config: { permission_policy: { type: "always_ask" } } }],
  });
  const environment = await beta.environments.create({ name: "plain", sandbox: { variables } });
  const session = await beta.sessions.create({ agent: agent.id, environment_id: environment.id });
  const send = (...events) => beta.sessions.events.send(session.id, { events });

  let stream = await beta.sessions.events.stream(session.id);
  await send({ type: "user.message", content: [{ type: "text", text: message }] });
  const seen = [];
  for (let done = false; !done; ) {
    try {
      stream ??= await beta.sessions.events.stream(session.id, {}, { headers: { "Last-Event-ID": seen.at(-1) } });
      for await (const event of stream) {
        seen.push(event.id);
        console.log(event.type, event.content?.[0]?.text?.trim() ?? event.stop_reason?.type ?? event.name ?? "");
        if (event.stop_reason?.type === "requires_action") {
          await send(...event.stop_reason.event_ids.map((id) => ({ type: "user.tool_confirmation", tool_use_id: id, result: "allow" })));
        } else if ((done = event.type === "session.status_idle")) {
          break;
        }
      }
    } catch (error) {
      if (error.status < 500) throw error;
    }
    if (!done) {
      console.log("reconnecting");
      stream = null;
      await new Promise((resolve) => setTimeout(resolve, 200));
    }
  }

  const stored = [];
  for await (const event of beta.sessions.events.list(session.id, { limit: 3 })) stored.push(event.id);
  assert.deepEqual(seen, stored);
  assert.ok((await beta.sessions.retrieve(session.id)).usage.output_tokens > 0);
  await assert.rejects(beta.sessions.retrieve("sesn_none"), Anthropic.NotFoundError);
  assert.equal((await beta.sessions.archive(session.id)).status, "terminated");
}

main(process.argv[2], JSON.parse(process.argv[3]));
