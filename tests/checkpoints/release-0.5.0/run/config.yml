# The resolved config, written by nmt-main.
model_dir: run
auto_config: false
model:
  type: TransformerModern
  num_layers: 1
  num_units: 32
  num_heads: 2
  ffn_inner_dim: 32
  share_embeddings: all
data:
  columns: []
  corpora: {}
  temperature: 1.0
  augment:
    upper_case: 0.0
    title_case: 0.0
    typos: 0.0
    join: 0.0
    names: 0.3
  train_features_file:
  - train.en
  train_labels_file:
  - train.de
  train_file: []
  train_files_weights: []
  train_files_shares: []
  example_weights: []
  train_alignments: []
  eval_features_file: val.en
  eval_labels_file: val.de
  eval_sets: {}
  deduplicate: false
  hold_out: 0
  subwords:
    vocab_size: 500
    sampling: 0.0
    case_marks: true
  source_sequence_controls:
    start: true
    end: true
  add_missing_characters: true
  placeholders: auto
params:
  optimizer: Muon
  optimizer_params:
    momentum: 0.9
    adam_learning_rate_scale: 1.0
  learning_rate: 0.02
  decay_type: WarmupStableDecay
  decay_params:
    warmup_steps: 9
    decay_share: 0.7
  decay_step_duration: 1
  start_decay_steps: 0
  minimum_learning_rate: 0.0
  maximum_learning_rate: 1000000.0
  weight_decay: 0.03
  scale_weight_decay: true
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
  label_smoothing: 0.1
  rdrop: 0.0
  guided_alignment_type: ce
  guided_alignment_weight: 0.3
  average_loss_in_time: true
  beam_width: 4
  length_penalty: 1.0
  length_normalization: false
  lexicon_weight: 0.0
  sampling_topk: 1
  sampling_temperature: 1.0
  minimum_decoding_length: 0
  maximum_decoding_length: 30
  replace_unknown_target: false
train:
  seed: 1
  batch_type: tokens
  effective_batch_size: 256
  recompute: false
  precision: float32
  frozen_precision: float32
  output_vocabulary: auto
  cache_encoder: auto
  deterministic: false
  max_step: 304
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
  steps: 150
  scorers:
  - bleu
  - chrf
  bleu_tokenize: '13a'
  save_eval_predictions: false
  exporters: []
  export_format: saved_model
  max_exports_to_keep: 5
infer:
  batch_type: examples
  n_best: 1
  with_scores: false
  with_confidence: false
  split_sentences: auto
  device: auto
  compute_type: default
score:
  batch_type: examples
  with_token_level: false
