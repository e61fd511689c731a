import { writeFileSync } from "node:fs";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { LegacyOpenTelemetry, OpenTelemetry } from "@ai-sdk/otel";
import { trace } from "@opentelemetry/api";
import { ProtobufTraceSerializer } from "@opentelemetry/otlp-transformer";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { generateText, registerTelemetry, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [folder, integration, task] = process.argv.slice(2);
const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
registerTelemetry(integration === "legacy" ? new LegacyOpenTelemetry() : new OpenTelemetry());

const model = createOpenAICompatible({ name: "openai", baseURL: process.env.OPENAI_BASE_URL })("gpt-4o-mini");
const price = tool({
  inputSchema: z.object({ item: z.string() }),
  execute: ({ item }) => ({ lamp: "40 EUR", desk: "200 EUR" })[item],
});
const settings = (name, prompt, telemetry = {}) => ({
  model,
  prompt,
  system: `You are ${name}. Play that part.`,
  tools: { price },
  stopWhen: stepCountIs(3),
  maxRetries: 0,
  telemetry: { functionId: name, ...telemetry },
});
const ask = async (...given) => (await generateText(settings(...given))).text;

const scenarios = {
  relay: async () => ask("writer", await ask("finder", task)),
  streamed: async () => streamText(settings("writer", await ask("finder", task))).text,
  crash: async () => ask("broken", await ask("finder", task)),
  silent: () => ask("finder", task, { recordInputs: false, recordOutputs: false }),
};
for (const [name, scenario] of Object.entries(scenarios)) {
  await trace.getTracer("app").startActiveSpan("quote", (span) => scenario().catch(() => {}).finally(() => span.end()));
  await new Promise((done) => setTimeout(done, 50)); // A stream's spans end just after its text.
  writeFileSync(`${folder}/${name}.traces`, ProtobufTraceSerializer.serializeRequest(exporter.getFinishedSpans()));
  writeFileSync(`${folder}/${name}.logs`, "");
  exporter.reset();
}
