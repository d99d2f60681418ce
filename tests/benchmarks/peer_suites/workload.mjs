export const { CHECKS, JUDGE, OPENAI_BASE_URL: BASE_URL } = process.env;
export const CRITERION = "The output greets the world.";
export const TEXTS = [...Array(Number(process.env.ITEMS)).keys()].map((n) => `item-${`${n}`.padStart(5, "0")} hello world`);
export const PLAIN = CHECKS
  ? { includes: (out) => out.includes("hello"), matches: (out) => /^item-\d+/.test(out), equals: (out, truth) => out === truth }
  : {};
