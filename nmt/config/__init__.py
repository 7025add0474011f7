"""From YAML files to one typed, frozen `RunConfig`. Nothing here imports TensorFlow."""
