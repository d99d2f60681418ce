import { evalite } from "evalite";
import { BASE_URL, CRITERION, JUDGE, PLAIN, TEXTS } from "./workload.mjs";

const scorers = Object.entries(PLAIN).map(([name, holds]) => ({
  name,
  scorer: (item) => Number(holds(item.output, item.expected)),
}));
// evalite has no judge of its own, so it gets the cheapest one possible: no validation, retries or cache.
async function ask(item) {
  const messages = [{ role: "system", content: CRITERION }, { role: "user", content: item.output }];
  const reply = await fetch(`${BASE_URL}/chat/completions`, { method: "POST", body: JSON.stringify({ messages }) });
  return JSON.parse((await reply.json()).choices[0].message.content).score;
}
if (JUDGE) scorers.push({ name: "judge", scorer: ask });
evalite("bench", { data: TEXTS.map((input) => ({ input, expected: input })), task: async (input) => input, scorers });
