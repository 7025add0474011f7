model_dir: tuned
data:
  train_file: strings.tsv
  source_language: en
  target_language: de
  placeholders: true
  glossary: {dog: Hund}
params: {freeze_variables: [encoder], maximum_decoding_length: 20}
train: {init_from: run/best, keep_checkpoint_max: 1}
