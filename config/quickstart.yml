# What tools/demo trains: a small model on the synthetic corpus of tools/demo_corpus.py.
model_dir: runs/quickstart

model:
  num_layers: 2
  num_units: 96
  num_heads: 4
  ffn_inner_dim: 192
  share_embeddings: all

data:
  train_features_file: runs/quickstart-data/train.en
  train_labels_file: runs/quickstart-data/train.de
  eval_features_file: runs/quickstart-data/val.en
  eval_labels_file: runs/quickstart-data/val.de
  subwords: {vocab_size: 640}

params:
  optimizer: Muon
  learning_rate: 0.01
  decay_type: WarmupStableDecay
  decay_params: {warmup_steps: 50, decay_share: 0.5}
  dropout: 0
  label_smoothing: 0.1
  beam_width: 4
  maximum_decoding_length: 50

train:
  batch_type: tokens
  effective_batch_size: 1024
  max_step: 600

eval:
  steps: 300
