# The resolved config, written by nmt-main.
model_dir: tuned
auto_config: false
model:
  encoder_layers: 1
  decoder_layers: 1
  num_units: 16
  num_heads: 2
  ffn_inner_dim: 32
  share_embeddings: all
  output_layer_bias: true
  pre_norm: true
  dropout: 0.1
  attention_dropout: 0.1
  ffn_dropout: 0.1
  activation: relu
  norm_epsilon: 1.0e-06
  position_encoding: opennmt
  maximum_relative_position: 0
data:
  source_language: en
  target_language: de
  columns: []
  corpora: {}
  temperature: 1.0
  train_features_file: []
  train_labels_file: []
  train_file:
  - strings.tsv
  train_files_weights: []
  train_files_shares: []
  example_weights: []
  train_alignments: []
  eval_sets: {}
  reader_version: 2
  deduplicate: false
  hold_out: 11
  add_missing_characters: true
  placeholders: true
  glossary:
    dog: Hund
params:
  optimizer: Adam
  optimizer_params:
    beta_2: 0.98
  learning_rate: 0.0006
  decay_type: WarmupStableDecay
  decay_params:
    warmup_steps: 18
    decay_share: 0.7
  decay_step_duration: 1
  start_decay_steps: 0
  minimum_learning_rate: 0.0
  maximum_learning_rate: 1000000.0
  scale_weight_decay: false
  freeze_variables:
  - encoder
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
  rdrop: 0.0
  guided_alignment_weight: 1.0
  average_loss_in_time: true
  beam_width: 4
  length_penalty: 1.0
  length_normalization: false
  lexicon_weight: 1.0
  sampling_topk: 1
  sampling_temperature: 1.0
  minimum_decoding_length: 0
  maximum_decoding_length: 20
  replace_unknown_target: false
train:
  seed: 1
  init_from: run/best
  batch_type: tokens
  effective_batch_size: 512
  recompute: false
  precision: float32
  frozen_precision: float32
  deterministic: false
  max_epochs: 10.0
  single_pass: false
  stages: []
  sample_buffer_size: -1
  max_skipped_updates: 20
  worker_timeout: 600.0
  save_checkpoints_steps: 5000
  keep_checkpoint_max: 1
  average_last_checkpoints: 0
  save_summary_steps: 100
  trackers: []
eval:
  batch_type: examples
  steps: 20
  scorers:
  - bleu
  - chrf
  - placeholders
  - terms
  bleu_tokenize: '13a'
  save_eval_predictions: false
  early_stopping:
    metric: bleu
    min_improvement: 0.0
    steps: 4
  exporters: []
  export_format: saved_model
  max_exports_to_keep: 5
infer:
  batch_type: examples
  n_best: 1
  with_scores: false
score:
  batch_type: examples
  with_token_level: false
