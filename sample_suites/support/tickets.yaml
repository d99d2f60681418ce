- id: tracking
  input: When will order A-1001 arrive?
  elements: [A-1001, Friday, Anything else?]
  tools: [look_up_order]
- id: refund
  input: The lamp in order A-1002 came broken. Can I have a refund?
  elements: [A-1002, $40, Anything else?]
  tools: [look_up_order, refund_order]
- id: refund-too-early
  input: When will A-1003 arrive? Can I have a refund instead?
  elements: [A-1003, Monday, Anything else?]
  tools: [look_up_order]
- id: two-requests
  input: What did I pay for A-1001? And when will it arrive?
  elements: [A-1001, $25, Friday, Anything else?]
  tools: [look_up_order]
- id: unknown-order
  input: When will A-9999 arrive?
  elements: [A-9999, Anything else?]
  tools: [look_up_order]
- id: no-request
  input: Just writing to say that I love the shop.
  elements: [Anything else?]
  tools: []
