# The resolved config, written by nmt-main.
model_dir: run
auto_config: false
model:
  num_layers: 1
  num_units: 8
  num_heads: 2
  ffn_inner_dim: 8
  share_embeddings: all
data:
  train_features_file:
  - train.en
  train_labels_file:
  - train.de
  train_file: []
  train_files_weights: []
  train_files_shares: []
  example_weights: []
  eval_features_file: train.en
  eval_labels_file: train.de
  eval_sets: {}
  columns: []
  deduplicate: false
  hold_out: 0
  source_vocabulary: vocab.txt
  target_vocabulary: vocab.txt
params:
  optimizer: Adam
  optimizer_params: {}
  learning_rate: 0.03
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
  label_smoothing: 0.0
  average_loss_in_time: false
  beam_width: 1
  length_penalty: 0.0
  sampling_topk: 1
  sampling_temperature: 1.0
  minimum_decoding_length: 0
  maximum_decoding_length: 5
train:
  seed: 1
  batch_type: examples
  batch_size: 4
  effective_batch_size: 4
  recompute: false
  precision: float32
  max_step: 40
  single_pass: false
  sample_buffer_size: -1
  moving_average_decay: 0.9
  max_skipped_updates: 20
  save_checkpoints_steps: 5000
  keep_checkpoint_max: 1
  average_last_checkpoints: 0
  save_summary_steps: 1
eval:
  batch_type: examples
  steps: 20
  scorers:
  - bleu
  - chrf
  bleu_tokenize: '13a'
  save_eval_predictions: false
  best_metric: loss
infer:
  batch_type: examples
  n_best: 1
  with_scores: false
score:
  batch_type: examples
  with_token_level: false
