task: facts
dataset_path: json
dataset_kwargs: { data_files: { test: facts.jsonl } }
test_split: test
output_type: generate_until
doc_to_text: "{{question}}"
doc_to_target: "{{answer}}"
generation_kwargs: { until: ["\n"] }
metric_list:
  - { metric: exact_match, aggregation: mean, higher_is_better: true }
filter_list:
  - name: strict
    filter: [{ function: take_first }]
  - name: flexible
    filter: [{ function: regex, regex_pattern: "(yes|no)" }, { function: take_first }]
