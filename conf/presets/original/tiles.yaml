# Kumar et al. (NeurIPS 2022) have one script without grounding and one with it.
- when: {env: tiles, algo: recurrent_ppo, targets: none}
  like: tiles_nogrounding

- when: {env: tiles, algo: recurrent_ppo, targets: given}
  like: tiles_grounding
