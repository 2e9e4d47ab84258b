description: facts
prompts:
  - "{{question}}"
  - '[{"role": "system", "content": "Say yes or no."}, {"role": "user", "content": "{{question}}"}]'
providers: ["openai:chat:sim/alder-nano", "openai:chat:sim/birch-nano"]
defaultTest:
  assert:
    - { type: icontains, value: "{{answer}}", metric: right }
    - { type: javascript, value: "output.length < 6", metric: short, weight: 0.5 }
tests:
  - { vars: { question: "Is ice cold?", answer: "yes" }, metadata: { topic: physics } }
  - { vars: { question: "Is the moon a cheese?", answer: "no" }, metadata: { topic: physics } }
  - { vars: { question: "Is this BROKEN?", answer: "no" } }
  - { vars: { question: "Do bees make honey?", answer: "yes" }, metadata: { topic: animals } }
