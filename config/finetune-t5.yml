# Adapts t5-small to Multi30k's captions (Elliott et al., 2016), in about 10 minutes on 2 cores.
#   nmt-main train --config config/finetune-t5.yml --data_dir PATH/TO/multi30k
#   nmt-main export --config config/finetune-t5.yml --format ctranslate2 --output_dir t5-ct2
model_dir: runs/finetune-t5

data:
  train_features_file: train.en.gz
  train_labels_file: train.de.gz
  eval_features_file: val.en.gz
  eval_labels_file: val.de.gz
  source_prefix: "translate English to German:"

params:
  freeze_variables: [encoder, embeddings]
  learning_rate: 0.0007
  beam_width: 1  # validates sooner
  maximum_decoding_length: 100

train:
  init_from: google-t5/t5-small
  batch_type: tokens
  effective_batch_size: 1024
  max_step: 130
  save_summary_steps: 10

eval:
  steps: 130
