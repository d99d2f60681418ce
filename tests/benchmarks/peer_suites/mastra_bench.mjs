import { createScorer, runEvals } from "@mastra/core/evals";
import { createStep, createWorkflow } from "@mastra/core/workflows";
import { z } from "zod";
import { BASE_URL, CRITERION, JUDGE, PLAIN, TEXTS } from "./workload.mjs";

// Mastra takes no plain function as a target, and a workflow of one step is the lightest that it does take.
const text = { inputSchema: z.string(), outputSchema: z.string() };
const echo = createStep({ id: "echo", ...text, execute: async (step) => step.inputData });
const chosen = Object.entries(PLAIN).map(([id, holds]) =>
  createScorer({ id, description: id }).generateScore((ctx) => Number(holds(ctx.run.output, ctx.run.groundTruth))),
);
if (JUDGE) {
  const judge = { instructions: CRITERION, model: { id: "mock/judge", url: BASE_URL, apiKey: "mock" } };
  const outputSchema = z.object({ reason: z.string(), score: z.number() });
  const scorer = createScorer({ id: "judge", description: "judge", judge })
    .analyze({ description: "judge", outputSchema, createPrompt: (ctx) => ctx.run.output })
    .generateScore((ctx) => ctx.results.analyzeStepResult.score);
  chosen.push(scorer);
}
const outcome = await runEvals({
  data: TEXTS.map((input) => ({ input, groundTruth: input })),
  target: createWorkflow({ id: "bench", ...text }).then(echo).commit(),
  scorers: chosen.map((scorer) => ({ scorer, threshold: 0.5 })),
  concurrency: 64,
});
console.log(outcome);
