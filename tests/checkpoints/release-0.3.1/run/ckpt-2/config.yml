# The resolved config, written by nmt-main.
model_dir: run
auto_config: false
model:
  num_layers: 1
  num_units: 4
  num_heads: 1
  ffn_inner_dim: 4
  share_embeddings: all
data:
  train_features_file: []
  train_labels_file: []
  train_file:
  - train.tsv
  - memory.tmx
  train_files_weights: []
  train_files_shares: []
  example_weights: []
  eval_file: val.tsv
  eval_sets: {}
  source_language: en
  target_language: de
  columns: []
  deduplicate: false
  hold_out: 2
  vocabulary_size: 30
params:
  optimizer: SGD
  optimizer_params: {}
  learning_rate: 0.1
  decay_params: {}
  decay_step_duration: 1
  start_decay_steps: 0
  minimum_learning_rate: 0.0
  maximum_learning_rate: 1000000.0
  scale_weight_decay: false
  freeze_variables: []
  groups: []
  loss_scale_params: {}
  gradients_accum: 1
  gradient_reduction: mean
  use_avg_model_params: false
  average_decay: 0.999
  summaries:
  - loss
  - learning_rate
  - global_gradient_norm
  freeze_layers: []
  use_sync_replicas_optimizer: false
  label_smoothing: 0.0
  average_loss_in_time: false
  beam_width: 1
  length_penalty: 0.0
  sampling_topk: 1
  sampling_temperature: 1.0
  minimum_decoding_length: 0
  maximum_decoding_length: 4
train:
  seed: 1
  batch_type: examples
  effective_batch_size: 6
  recompute: false
  precision: float32
  max_step: 2
  single_pass: false
  sample_buffer_size: -1
  max_skipped_updates: 20
  worker_timeout: 600.0
  save_checkpoints_steps: 5000
  keep_checkpoint_max: 8
  average_last_checkpoints: 0
  save_summary_steps: 1
eval:
  batch_type: examples
  steps: 5000
  scorers:
  - bleu
  - chrf
  bleu_tokenize: '13a'
  save_eval_predictions: false
  export_format: saved_model
  max_exports_to_keep: 5
infer:
  batch_type: examples
  n_best: 1
  with_scores: false
score:
  batch_type: examples
  with_token_level: false
