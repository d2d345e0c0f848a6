# Tune what the chosen algo and reward declare. A search file holds keys of conf/hydra/sweeper/rlfb.yaml.
default_space: true
