include: facts_choice.yaml
task: facts_choice_again
doc_to_text: "Once more: {{question}}"
