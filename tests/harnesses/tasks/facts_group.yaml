group: facts_group
task: [facts_choice, facts_choice_again]
aggregate_metric_list:
  - { metric: acc, aggregation: mean, weight_by_size: true }
