// CommonJS, since promptfoo's watch mode loads no edited ES module again.
const { OpenAI } = require("openai");

const client = new OpenAI();
const TOOLS = {
  stock: ({ item }) => `${item}: 1000 left`,
  price: ({ item }) => `${item}: 5 dollars`,
  weight: ({ item }) => `${item}: 2 kg`,
  origin: ({ item }) => `${item}: from Peru`,
};
const parameters = { type: "object", properties: { item: { type: "string" } } };
const tools = Object.keys(TOOLS).map((name) => ({ type: "function", function: { name, parameters } }));

module.exports = class Agent {
  id = () => "agent";
  async callApi(question) {
    const messages = [{ role: "user", content: question }];
    for (;;) {
      const reply = (await client.chat.completions.create({ model: "agent", messages, tools })).choices[0].message;
      if (!reply.tool_calls) return { output: reply.content };
      messages.push(reply);
      for (const call of reply.tool_calls) {
        const content = TOOLS[call.function.name](JSON.parse(call.function.arguments));
        messages.push({ role: "tool", tool_call_id: call.id, content });
      }
    }
  }
};
